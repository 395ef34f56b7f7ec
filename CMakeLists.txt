cmake_minimum_required(VERSION 3.20)
project(spinguard LANGUAGES CXX)

option(SPINGUARD_PYTHON "Build the Python module" ON)
option(SPINGUARD_NATIVE_TESTS "Build the native tests of the core" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
if(NOT MSVC)
  add_compile_options(-Wall -Wextra -fno-math-errno)  # errno would keep square roots out of vectors.
endif()

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS cpp/*.cpp)
list(FILTER core_sources EXCLUDE REGEX "/bindings/[^/]*$")
add_library(core OBJECT ${core_sources})
target_include_directories(core PUBLIC cpp)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # -O3 unrolls every loop over a window, which doubles the code and gains next to nothing.
  set_source_files_properties(cpp/signals/measurements.cpp PROPERTIES COMPILE_OPTIONS "$<$<CONFIG:Release>:-O2;-ftree-vectorize>")
endif()

if(SPINGUARD_PYTHON)
  set(PYBIND11_FINDPYTHON ON)
  find_package(pybind11 CONFIG REQUIRED)
  file(GLOB binding_sources CONFIGURE_DEPENDS cpp/bindings/*.cpp)
  # Only these run for each token or event. The rest is mostly pybind11's own code, and is built for size.
  file(GLOB hot_bindings cpp/bindings/convert.cpp cpp/bindings/guard.cpp cpp/bindings/pattern.cpp cpp/bindings/pool.cpp)
  list(REMOVE_ITEM binding_sources ${hot_bindings})
  if(NOT MSVC)
    set_source_files_properties(${binding_sources} PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-Os>)
  endif()
  pybind11_add_module(_core ${binding_sources} ${hot_bindings})  # The linker keeps an inline function's first copy.
  target_link_libraries(_core PRIVATE core)
  install(TARGETS _core DESTINATION spinguard)
endif()

if(SPINGUARD_NATIVE_TESTS)
  enable_testing()
  add_subdirectory(tests/native)
endif()

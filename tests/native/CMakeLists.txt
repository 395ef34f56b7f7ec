option(SPINGUARD_FUZZ "Build the libFuzzer target (needs Clang)" OFF)
find_package(Threads REQUIRED)

add_library(scenario OBJECT scenario.cpp)
target_link_libraries(scenario PUBLIC core)

add_executable(core_tests core_tests.cpp)
target_link_libraries(core_tests PRIVATE scenario core Threads::Threads)
add_test(NAME core_tests COMMAND core_tests)

if(SPINGUARD_FUZZ)
  add_executable(core_fuzz core_fuzz.cpp)
  target_link_libraries(core_fuzz PRIVATE scenario core)
  target_link_options(core_fuzz PRIVATE -fsanitize=fuzzer)
endif()

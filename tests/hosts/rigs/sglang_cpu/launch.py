"""SGLang's real server, scheduler and model on PyTorch's CPU kernels. It takes the flags of sglang.launch_server.

SGLang imports some libraries whatever the model, although only GPUs or media need them. Those are stubbed, also in
the processes that it spawns, since each imports this file again.
"""

import sys
from importlib.machinery import ModuleSpec
from unittest.mock import MagicMock

import transformers

ABSENT = ("torchvision", "sgl_kernel", "soundfile", "sglang.srt.multimodal.exact_gpu_image_preprocess")


class Stubs:
    def find_spec(self, name, *_):
        return ModuleSpec(name, self, is_package=True) if name.startswith(ABSENT) else None

    def create_module(self, spec):
        return MagicMock(__spec__=spec, __path__=[], __name__=spec.name)

    def exec_module(self, module):
        pass


transformers.utils.is_torchvision_available()  # It must look for the library before that seems to be there.
sys.meta_path.insert(0, Stubs())

if __name__ == "__main__":
    from sglang.launch_server import run_server
    from sglang.srt.plugins import load_plugins
    from sglang.srt.server_args import prepare_server_args

    load_plugins()
    run_server(prepare_server_args(sys.argv[1:]))

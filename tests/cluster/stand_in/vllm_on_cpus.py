"""A platform plugin for vLLM: Ray places the workers by placeholder GPUs, and they compute on CPUs.

vLLM's own CPU platform names no resource of Ray's, and so refuses the Ray executor."""

from vllm.platforms.cpu import CpuPlatform


class Platform(CpuPlatform):
    ray_device_key = "GPU"

    @classmethod
    def get_device_communicator_cls(cls):
        """Plain Gloo. The one for CPUs would try to share memory between the nodes."""
        module = "vllm.distributed.device_communicators.base_device_communicator"
        return f"{module}.DeviceCommunicatorBase"


def name():
    return f"{__name__}.Platform"

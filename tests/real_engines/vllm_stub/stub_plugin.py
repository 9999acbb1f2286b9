"""The entry point. vLLM calls it while importing itself, so it must not import vLLM."""


def platform_class():
    return "stub_platform.StubPlatform"

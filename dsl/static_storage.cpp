// Both of Kiln's libraries are linked with --wrap=__cxa_atexit, which brings the registration of
// each of their static destructors here, LLVM's included. None is kept, so a compile or a launch
// works until the process has ended.

// NOLINTNEXTLINE(bugprone-reserved-identifier): the linker chooses the name.
extern "C" int __wrap___cxa_atexit(void (*)(void*), void*, void*) { return 0; }

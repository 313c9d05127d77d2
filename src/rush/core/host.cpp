#include "rush/core/host.h"

#include <cstdio>

namespace rush {

constinit Host host = {
    .retain = [](void*) {},
    .release = [](void*) {},
    .suspend = []() -> void* { return nullptr; },
    .resume = [](void*) {},
    .check_interrupt = [] {},
    .warn = [](const char* message) { std::fprintf(stderr, "rushlight: warning: %s\n", message); },
};

}  // namespace rush

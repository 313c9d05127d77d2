#pragma once

// What kernels that were compiled for the host take from the stand-in's driver. It includes nothing.

struct StandinIndex {
  unsigned x, y, z;
};

/// Of the thread that is running.
struct StandinPosition {
  StandinIndex thread, block, block_size, grid_size;
  int lane;
  void* dynamic_shared_memory;
};

struct StandinKernel {
  void (*run)(const void* arguments);
  unsigned long argument_bytes;
};

/// A compiled library exports one for each kernel, in the array `standin_modules`, and then one without a name.
struct StandinModule {
  StandinKernel kernel;
  const char* source;
  const char* name;
  char* begin;         // Of the library in memory.
  char* shared_begin;  // Its uninitialised data, which comes last, is the kernel's static shared memory.
  char* end;
};

/// What comes before that library's path in a kernel's image.
struct StandinImage {
  static constexpr unsigned kMagic = 0x57a2d12;

  unsigned magic;
  int architecture;
};

extern "C" {

extern StandinPosition standin_position;

/// Waits for the block's threads that have not ended, and counts those that voted.
int standin_meet_block(bool vote);
/// Waits for the lanes in `mask` that have not ended, and returns the value of each of the warp's lanes. Those of
/// lanes that took no part are rubbish.
const unsigned long* standin_meet_warp(unsigned mask, unsigned long value);

float standin_from_float16(unsigned short bits);
unsigned short standin_to_float16(float value);
unsigned short standin_to_bfloat16(float value);
}

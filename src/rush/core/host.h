#pragma once

namespace rush {

/// What the core asks of the language that embeds it. The defaults suit a plain C++ program.
struct Host {
  /// Take and drop a reference to a host object. See Note [Host objects].
  void (*retain)(void* object);
  void (*release)(void* object);
  /// Let the host's other threads run, and stop them again. resume() gets what suspend() returned.
  void* (*suspend)();
  void (*resume)(void* token);
  /// Throws if the user has asked to interrupt the program.
  void (*check_interrupt)();
  void (*warn)(const char* message);
};

extern Host host;

/// Spans a long computation on raw memory: in Python, the GIL is released meanwhile. Regions may nest.
class LongComputation {
 public:
  LongComputation() : token_(host.suspend()) {}
  // Not noexcept: Python ends a daemon thread by unwinding it when it asks for the GIL during shutdown.
  ~LongComputation() noexcept(false) { host.resume(token_); }
  LongComputation(const LongComputation&) = delete;
  LongComputation& operator=(const LongComputation&) = delete;

 private:
  void* token_;
};

}  // namespace rush

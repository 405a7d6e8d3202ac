#pragma once

namespace fastlite {

// Set once, by the program that embeds the interpreter. It throws to stop the calling thread's invoke.
inline void (*interrupt_hook)() = nullptr;

// Call between operators and loop iterations, so that a long invoke can be stopped; never inside a pool's task.
inline void check_interrupt() {
  if (interrupt_hook != nullptr) interrupt_hook();
}

}  // namespace fastlite

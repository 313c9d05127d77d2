#pragma once

// Depthwise passes over small images, a cache line of channels at a time. A block's padded grid and its weights then
// stay in the first-level cache, and no lane is spent on padding, whatever the layouts of the tensors.

#include "rush/cpu/correlation.h"

namespace rush::cpu {

// Both ask for one input and one output in each group.
bool suits_channel_blocks(const Correlation& pass);
bool suits_channel_block_gradient(const Correlation& pass);

/// The weights are [taps, channels].
void correlate_channel_blocks(const Correlation& pass, const char* weights, const char* bias);
/// Fills `sums` with [channels, taps].
void sum_channel_block_gradient(const Correlation& pass, char* sums);

}  // namespace rush::cpu

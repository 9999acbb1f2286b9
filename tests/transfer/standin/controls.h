#pragma once

#include <cstddef>
#include <cstdint>

// What tests can set and see in the stand-in.
extern "C" {

// The streams of a device then share that many queues, or none with 0.
void standin_share_queues(std::uint64_t queues);
void standin_seed(std::uint32_t seed);
void standin_allow_peer_access(bool allowed);
// Allocations, streams, events and communicators.
std::int64_t standin_live_objects();
// That are allocated, by the caller or by NCCL.
std::int64_t standin_device_bytes(int device);
// Keeps a kernel running on the device, until this is called with -1.
void standin_occupy(int device);
// Queues a step of a model on each of `count` devices from `first`, and waits for it: kernels that
// take a while, each followed, if so wished, by a collective that waits for all those devices.
void standin_run_model_step(int first, int count, bool with_collectives);
}

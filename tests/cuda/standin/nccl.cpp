// Stands in for NCCL between processes of one machine. A message is a file in a folder that the unique id names.
#include <nccl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "standin.h"

struct ncclComm {
  std::string folder;
  int size;
  int rank;
  int device;
  std::vector<int> sent;
  std::vector<int> received;

  void send(int peer, const void* data, size_t nbytes) {
    const std::string path = name(rank, peer, sent[peer]++);
    FILE* file = std::fopen((path + "~").c_str(), "wb");
    if (file == nullptr) throw std::runtime_error("cannot write " + path);
    std::fwrite(data, 1, nbytes, file);
    std::fclose(file);
    std::rename((path + "~").c_str(), path.c_str());
  }

  void receive(int peer, void* data, size_t nbytes) {
    const std::string path = name(peer, rank, received[peer]++);
    FILE* file = nullptr;
    for (int waited = 0; (file = std::fopen(path.c_str(), "rb")) == nullptr; ++waited) {
      if (waited == 120'000) throw std::runtime_error("nothing came from a peer");
      usleep(1000);
    }
    const bool fits = std::fread(data, 1, nbytes, file) == nbytes && std::fgetc(file) == EOF;
    std::fclose(file);
    std::remove(path.c_str());
    if (!fits) throw std::runtime_error("the ranks disagree about a message's size");
  }

  std::string name(int from, int to, int number) const {
    return folder + "/" + std::to_string(from) + "-" + std::to_string(to) + "-" + std::to_string(number);
  }
};

namespace {

using Work = std::function<void()>;
using Regions = std::initializer_list<std::pair<const void*, size_t>>;

// Within a group, receives are queued after all the sends.
bool is_grouping = false;
std::vector<std::pair<cudaStream_t, Work>> postponed;

size_t size_of(ncclDataType_t type) {
  return type == ncclUint8 ? 1 : type == ncclFloat32 ? 4 : type == ncclInt64 || type == ncclFloat64 ? 8 : 0;
}

template <class T>
void combine(T* total, const T* term, size_t count, ncclRedOp_t op) {
  for (size_t i = 0; i < count; ++i) {
    const T a = total[i];
    const T b = term[i];
    total[i] = op == ncclProd ? a * b : op == ncclMax ? std::max(a, b) : op == ncclMin ? std::min(a, b) : a + b;
  }
}

template <class T>
void receive_reduction_of(ncclComm_t comm, void* result, size_t count, ncclRedOp_t op) {
  T* total = static_cast<T*>(result);
  std::vector<T> term(count);
  comm->receive(0, total, count * sizeof(T));
  for (int peer = 1; peer < comm->size; ++peer) {
    comm->receive(peer, term.data(), count * sizeof(T));
    combine(total, term.data(), count, op);
  }
  for (size_t i = 0; op == ncclAvg && i < count; ++i) total[i] /= comm->size;
}

void receive_reduction(ncclComm_t comm, void* result, size_t count, ncclDataType_t type, ncclRedOp_t op) {
  if (type == ncclUint8) receive_reduction_of<uint8_t>(comm, result, count, op);
  if (type == ncclInt64) receive_reduction_of<int64_t>(comm, result, count, op);
  if (type == ncclFloat32) receive_reduction_of<float>(comm, result, count, op);
  if (type == ncclFloat64) receive_reduction_of<double>(comm, result, count, op);
}

ncclResult_t queue(ncclComm_t comm, cudaStream_t stream, ncclDataType_t type, Regions regions, Work work,
                   bool is_receive = false) {
  if (size_of(type) == 0 || standin::current_device() != comm->device) return ncclInvalidArgument;
  for (const auto& [address, count] : regions) {
    if (count > 0 && !standin::is_device_memory(address, count * size_of(type))) return ncclInvalidArgument;
  }
  if (is_receive && is_grouping) {
    postponed.emplace_back(stream, std::move(work));
    return ncclSuccess;
  }
  return standin::enqueue(stream, std::move(work)) ? ncclSuccess : ncclUnhandledCudaError;
}

}  // namespace

// nccl.h has declared these, with C linkage.

const char* ncclGetErrorString(ncclResult_t result) {
  return result == ncclInvalidArgument ? "invalid argument" : "unhandled cuda error";
}

const char* ncclGetLastError(ncclComm_t /*comm*/) { return ""; }

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  *id = {};
  // A real id has zeros within it, which must survive the journey.
  std::strcpy(id->internal + 64, "nccl-XXXXXX");
  return mkdtemp(id->internal + 64) != nullptr ? ncclSuccess : ncclSystemError;
}

ncclResult_t ncclCommInitRank(ncclComm_t* comm, int size, ncclUniqueId id, int rank) {
  if (rank < 0 || rank >= size || standin::current_device() < 0) return ncclInvalidArgument;
  *comm = new ncclComm{id.internal + 64,      size, rank, standin::current_device(), std::vector<int>(size),
                       std::vector<int>(size)};
  return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  delete comm;
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t /*comm*/) { return ncclSuccess; }

ncclResult_t ncclCommGetAsyncError(ncclComm_t /*comm*/, ncclResult_t* error) {
  *error = ncclSuccess;
  return ncclSuccess;
}

ncclResult_t ncclGroupStart() { return std::exchange(is_grouping, true) ? ncclInvalidUsage : ncclSuccess; }

ncclResult_t ncclGroupEnd() {
  is_grouping = false;
  for (auto& [stream, work] : std::exchange(postponed, {})) {
    if (!standin::enqueue(stream, std::move(work))) return ncclUnhandledCudaError;
  }
  return ncclSuccess;
}

ncclResult_t ncclSend(const void* data, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  return queue(comm, stream, type, {{data, count}}, [=] { comm->send(peer, data, count * size_of(type)); });
}

ncclResult_t ncclRecv(void* data, size_t count, ncclDataType_t type, int peer, ncclComm_t comm, cudaStream_t stream) {
  return queue(comm, stream, type, {{data, count}}, [=] { comm->receive(peer, data, count * size_of(type)); }, true);
}

ncclResult_t ncclBroadcast(const void* input, void* output, size_t count, ncclDataType_t type, int root,
                           ncclComm_t comm, cudaStream_t stream) {
  return queue(comm, stream, type, {{input, count}, {output, count}}, [=] {
    for (int peer = 0; comm->rank == root && peer < comm->size; ++peer) comm->send(peer, input, count * size_of(type));
    comm->receive(root, output, count * size_of(type));
  });
}

ncclResult_t ncclAllGather(const void* input, void* output, size_t count, ncclDataType_t type, ncclComm_t comm,
                           cudaStream_t stream) {
  const size_t nbytes = count * size_of(type);
  return queue(comm, stream, type, {{input, count}, {output, count * comm->size}}, [=] {
    for (int peer = 0; peer < comm->size; ++peer) comm->send(peer, input, nbytes);
    for (int peer = 0; peer < comm->size; ++peer) {
      comm->receive(peer, static_cast<char*>(output) + peer * nbytes, nbytes);
    }
  });
}

ncclResult_t ncclAllReduce(const void* input, void* output, size_t count, ncclDataType_t type, ncclRedOp_t op,
                           ncclComm_t comm, cudaStream_t stream) {
  return queue(comm, stream, type, {{input, count}, {output, count}}, [=] {
    for (int peer = 0; peer < comm->size; ++peer) comm->send(peer, input, count * size_of(type));
    receive_reduction(comm, output, count, type, op);
  });
}

ncclResult_t ncclReduce(const void* input, void* output, size_t count, ncclDataType_t type, ncclRedOp_t op, int root,
                        ncclComm_t comm, cudaStream_t stream) {
  return queue(comm, stream, type, {{input, count}, {output, count}}, [=] {
    comm->send(root, input, count * size_of(type));
    if (comm->rank == root) receive_reduction(comm, output, count, type, op);
  });
}

ncclResult_t ncclReduceScatter(const void* input, void* output, size_t count, ncclDataType_t type, ncclRedOp_t op,
                               ncclComm_t comm, cudaStream_t stream) {
  const size_t nbytes = count * size_of(type);
  return queue(comm, stream, type, {{input, count * comm->size}, {output, count}}, [=] {
    for (int peer = 0; peer < comm->size; ++peer) {
      comm->send(peer, static_cast<const char*>(input) + peer * nbytes, nbytes);
    }
    receive_reduction(comm, output, count, type, op);
  });
}

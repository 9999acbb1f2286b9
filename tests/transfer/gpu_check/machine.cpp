// What the other stages need of the machine, so that a lack is named before it fails them.

#include <array>
#include <filesystem>
#include <fstream>
#include <sstream>

#include <dlfcn.h>
#include <glob.h>
#include <link.h>

#include "gpu/communicator.h"
#include "stages.h"
#include "wire/socket.h"

namespace baton::kv::test {
namespace {

// NCCL takes 34 MB for each half of a pair, and a stage has up to eight.
constexpr std::uint64_t kSharedMemoryBytes = 300'000'000;

// Each folder of the PATH may be the bin/ of a Python environment.
std::vector<std::string> python_prefixes() {
  std::vector<std::string> prefixes;
  for (const char* variable : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
    if (const char* prefix = std::getenv(variable)) prefixes.emplace_back(prefix);
  }
  const char* path = std::getenv("PATH");
  std::istringstream folders(path != nullptr ? path : "");
  for (std::string folder; std::getline(folders, folder, ':');) {
    if (folder.starts_with('/')) prefixes.push_back(folder + "/..");
  }
  prefixes.emplace_back("~/.local");
  return prefixes;
}

std::vector<std::string> nccl_candidates() {
  std::vector<std::string> candidates{"libnccl.so.2"};
  for (const std::string& prefix : python_prefixes()) {
    const std::string pattern = prefix + "/lib/python3*/*-packages/nvidia/nccl/lib/libnccl.so.2";
    glob_t found{};
    glob(pattern.c_str(), GLOB_TILDE, nullptr, &found);
    candidates.insert(candidates.end(), found.gl_pathv, found.gl_pathv + found.gl_pathc);
    globfree(&found);
  }
  return candidates;
}

void require_gpu() {
  if (std::getenv("BATON_CUDA_LIBRARY") == nullptr &&
      dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL) == nullptr) {
    throw NoGpu(dlerror());
  }
  const CUresult started = cuda().cuInit(0);
  if (started == CUDA_ERROR_NO_DEVICE) throw NoGpu("the driver finds none");
  if (started == CUDA_ERROR_STUB_LIBRARY) throw NoGpu("libcuda.so.1 is the toolkit's stub");
  check(started, "start");
}

}  // namespace

std::string find_nccl() {
  for (const std::string& candidate : nccl_candidates()) {
    void* library = dlopen(candidate.c_str(), RTLD_LAZY | RTLD_LOCAL);
    if (library == nullptr || dlsym(library, "ncclCommRevoke") == nullptr) continue;
    const link_map* loaded = nullptr;
    dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&loaded));
    return std::filesystem::canonical(loaded->l_name);
  }
  return "libnccl.so.2";  // The library then says what is wrong with it.
}

void describe_machine(Report& report) {
  require_gpu();
  Device::get(0);
  CUdevice device = 0;
  check(cuda().cuDeviceGet(&device, 0), "find a device");
  std::array<char, 256> name{};
  check(MoreCuda().cuDeviceGetName(name.data(), name.size(), device), "name the device");
  report.text("device", name.data());
  if (std::string driver; std::ifstream("/sys/module/nvidia/version") >> driver) {
    report.text("driver", driver);
  }
  int version = 0;
  check(cuda().cuDriverGetVersion(&version), "tell its version");
  report.text("the driver's CUDA", std::to_string(version));
  report.text("NCCL", std::to_string(Communicator::version()));
  report.text("NCCL's file", std::getenv("BATON_NCCL_LIBRARY"));

  listen_on({"127.0.0.1", 0});
  const std::uint64_t room = std::filesystem::space("/dev/shm").available;
  if (room < kSharedMemoryBytes) {
    report.text("warning", "/dev/shm has " + std::to_string(room) + " bytes free, and NCCL needs " +
                               std::to_string(kSharedMemoryBytes) + " for these stages");
  }
}

}  // namespace baton::kv::test

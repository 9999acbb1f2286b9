#pragma once

#include <map>
#include <mutex>

#include <rdma/fi_domain.h>

#include "baton/transfer/transfer.h"

#include "fabric/fabric_api.h"
#include "wire/messages.h"

namespace baton::kv {

// A network card, or what a provider without one has in its place: libfabric's domain.
class Nic {
 public:
  explicit Nic(const fi_info& info);

  fi_info& info() const { return *info_; }
  fid_fabric* network() const { return network_.get(); }
  fid_domain* domain() const { return domain_.get(); }

  // Both ends must have the same.
  std::string provider() const;
  bool reaches_gpus() const { return (info_->caps & FI_HMEM) != 0; }

 private:
  FabricPtr<fi_info> info_;
  FabricPtr<fid_fabric> network_;
  FabricPtr<fid_domain> domain_;
};

// Memory that a network card may use, for as long as this lives.
class Registration {
 public:
  enum class Access { read_by_peers, written_by_our_reads };

  Registration(std::shared_ptr<const Nic> nic, Run memory, std::optional<int> device,
               Access access);

  const Window& window() const { return window_; }
  void* descriptor() const { return fi_mr_desc(region_.get()); }

 private:
  std::shared_ptr<const Nic> nic_;
  FabricPtr<fid_mr> region_;
  Window window_;
};

// Where a pool is, for the choice of its network card.
struct PoolPlace {
  std::optional<int> device;
  std::string pci_address;  // of that GPU
  std::string host;         // the bytes of the address at which the peer reaches us, if known
};

// The network cards of one end. libfabric is loaded when the first is needed.
class Nics {
 public:
  explicit Nics(const Options& options);

  // Throws a TransferError that says why there is none.
  std::shared_ptr<const Nic> nearest(const PoolPlace& place);

 private:
  // What libfabric offers for one kind of memory.
  struct Offers {
    FabricPtr<fi_info> list;
    std::vector<const fi_info*> usable;
    std::vector<std::string> pci_paths;
    std::string why_none;
  };

  Offers search(bool for_gpu) const;

  const Options& options_;
  const std::vector<std::string> providers_;  // to try
  std::mutex mutex_;
  std::map<bool, Offers> offers_;  // by whether they are for a GPU
  std::map<const fi_info*, std::shared_ptr<const Nic>> opened_;
};

}  // namespace baton::kv

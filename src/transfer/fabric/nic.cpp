#include "fabric/nic.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <filesystem>
#include <set>

#include "checks.h"
#include "nearest.h"
#include "wire/secret.h"
#include "wire/socket.h"

namespace baton::kv {
namespace {

// A provider that works in software is no quicker than our own TCP, so "auto" takes none.
std::vector<std::string> providers_to_try(const Options& options) {
  if (!options.fabric_provider.empty()) return {options.fabric_provider};
  if (names_transport(options, "fabric")) return {"verbs", "efa", "tcp", "shm"};
  std::error_code absent;
  if (std::filesystem::is_empty("/sys/class/infiniband", absent) || absent) return {};
  return {"verbs", "efa"};
}

FabricPtr<fi_info> ask_for(const std::string& provider, bool for_gpu) {
  const FabricPtr<fi_info> hints(fabric().fi_dupinfo(nullptr));
  hints->caps = FI_RMA | FI_READ | FI_REMOTE_READ | (for_gpu ? FI_HMEM : 0);
  hints->mode = FI_CONTEXT | FI_CONTEXT2;
  hints->ep_attr->type = FI_EP_RDM;
  hints->domain_attr->threading = FI_THREAD_SAFE;
  // Without addresses, the shm provider has the sender write into our pages, which we cannot stop.
  hints->domain_attr->mr_mode =
      FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_HMEM;
  hints->fabric_attr->prov_name = strdup(provider.c_str());
  // Its other variant, efa-direct, needs the sender to know the receiver's address.
  if (provider == "efa") hints->fabric_attr->name = strdup("efa");
  fi_info* found = nullptr;
  const std::uint32_t version = std::min<std::uint32_t>(fabric().fi_version(), FI_VERSION(1, 18));
  fabric().fi_getinfo(version, nullptr, nullptr, 0, hints.get(), &found);
  return FabricPtr<fi_info>(found);
}

std::string pci_path(std::string address) {
  std::ranges::transform(address, address.begin(), [](char c) { return std::tolower(c); });
  std::error_code absent;
  return address.empty() ? ""
                         : std::filesystem::canonical("/sys/bus/pci/devices/" + address, absent);
}

std::string pci_address_of(const fi_info& info) {
  if (info.nic == nullptr || info.nic->bus_attr == nullptr ||
      info.nic->bus_attr->bus_type != FI_BUS_PCI) {
    return {};
  }
  const fi_pci_attr& pci = info.nic->bus_attr->attr.pci;
  std::array<char, 32> text{};
  std::snprintf(text.data(), text.size(), "%04x:%02x:%02x.%x", pci.domain_id, pci.bus_id,
                pci.device_id, pci.function_id);
  return text.data();
}

// With a part for each byte, so that the nearest path is an address in the same network.
std::string as_path(const std::string& host) {
  std::string path = std::to_string(host.size()) + "/";
  for (const unsigned char byte : host) path += std::to_string(byte) + "/";
  return path;
}

std::string host_of(const fi_info& info) {
  if (info.addr_format != FI_SOCKADDR_IN && info.addr_format != FI_SOCKADDR_IN6) return {};
  sockaddr_in6 address{};
  if (info.src_addr == nullptr) return {};
  std::memcpy(&address, info.src_addr, std::min(info.src_addrlen, sizeof address));
  return host_bytes(address);
}

bool is_tcp(const fi_info& info) {
  return std::string_view(info.fabric_attr->prov_name).starts_with("tcp");
}

}  // namespace

Nic::Nic(const fi_info& info)
    : info_(fabric().fi_dupinfo(&info)),
      network_(open_fabric_object<fid_fabric>(
          "open the network",
          [&](auto made) { return fabric().fi_fabric(info_->fabric_attr, made, nullptr); })),
      domain_(open_fabric_object<fid_domain>("open the network card", [&](auto made) {
        return fi_domain(network(), info_.get(), made, nullptr);
      })) {}

std::string Nic::provider() const {
  return info_->fabric_attr->prov_name + (" " + std::to_string(info_->ep_attr->protocol)) + "." +
         std::to_string(info_->ep_attr->protocol_version);
}

Registration::Registration(std::shared_ptr<const Nic> nic, Run memory, std::optional<int> device,
                           Access access)
    : nic_(std::move(nic)) {
  const fi_domain_attr& domain = *nic_->info().domain_attr;
  const iovec bytes{to_pointer(memory.address), memory.bytes};
  fi_mr_attr request{.mr_iov = &bytes,
                     .iov_count = 1,
                     .access = access == Access::read_by_peers ? FI_REMOTE_READ : FI_READ,
                     // For a provider that leaves keys to us.
                     .requested_key = random_number() >>
                                      (64 - 8 * std::clamp<std::size_t>(domain.mr_key_size, 1, 8)),
                     .iface = device ? FI_HMEM_CUDA : FI_HMEM_SYSTEM};
  request.device.cuda = device.value_or(0);
  region_ = open_fabric_object<fid_mr>(
      "register memory, as `ulimit -l` may forbid",
      [&](auto made) { return fi_mr_regattr(nic_->domain(), &request, 0, made); });
  // Some providers count from the start of a registration, and others use its addresses.
  const bool uses_addresses = (domain.mr_mode & FI_MR_VIRT_ADDR) != 0;
  window_ = {memory.address, memory.bytes, fi_mr_key(region_.get()),
             uses_addresses ? memory.address : 0};
}

Nics::Nics(const Options& options) : options_(options), providers_(providers_to_try(options)) {
  if (!providers_.empty()) set_fabric_environment();
}

std::shared_ptr<const Nic> Nics::nearest(const PoolPlace& place) {
  const std::scoped_lock lock(mutex_);
  const bool for_gpu = place.device.has_value();
  if (!offers_.contains(for_gpu)) offers_[for_gpu] = search(for_gpu);
  const Offers& offers = offers_[for_gpu];
  if (offers.usable.empty()) throw TransferError(offers.why_none);

  std::size_t index = 0;
  if (is_tcp(*offers.usable[0])) {
    std::vector<std::string> hosts;
    hosts.reserve(offers.usable.size());
    for (const fi_info* info : offers.usable) hosts.push_back(as_path(host_of(*info)));
    index = nearest_path(hosts, as_path(place.host), 0);
  } else {
    index = nearest_path(offers.pci_paths, pci_path(place.pci_address), place.device.value_or(0));
  }
  std::shared_ptr<const Nic>& nic = opened_[offers.usable[index]];
  if (!nic) nic = std::make_shared<Nic>(*offers.usable[index]);
  return nic;
}

Nics::Offers Nics::search(bool for_gpu) const {
  Offers offers;
  try {
    if (providers_.empty()) throw TransferError("this host has no RDMA device");
    std::string tried;
    for (const std::string& provider : providers_) {
      if (for_gpu) offers.list = ask_for(provider, true);
      if (!offers.list) offers.list = ask_for(provider, false);
      if (offers.list) break;
      tried += (tried.empty() ? "" : " or ") + provider;
    }
    if (!offers.list) throw TransferError("libfabric finds no device for " + tried);

    // A card comes once for each of its addresses and protocols, and the best comes first.
    const std::string_view provider = offers.list->fabric_attr->prov_name;
    std::set<std::string> seen;
    for (const fi_info* info = offers.list.get(); info != nullptr; info = info->next) {
      const std::string name = info->domain_attr->name;
      const bool is_wanted = options_.fabric_device.empty() || options_.fabric_device == name;
      if (info->fabric_attr->prov_name != provider || !is_wanted ||
          !seen.insert(is_tcp(*info) ? name + host_of(*info) : name).second) {
        continue;
      }
      offers.usable.push_back(info);
      offers.pci_paths.push_back(pci_path(pci_address_of(*info)));
    }
    offers.why_none = std::string(provider) + " has no device " + options_.fabric_device;
  } catch (const TransferError& error) {
    offers.why_none = error.what();
  }
  return offers;
}

}  // namespace baton::kv

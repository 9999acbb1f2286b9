#pragma once

#include <thread>

#include <rdma/fi_cm.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_rma.h>

#include "fabric/nic.h"

namespace baton::kv::test {

// One fi_read for each page, as many at once as the provider takes, from memory that was registered
// once. Both sides spin on their completion queues.
class BareFabric {
 public:
  BareFabric(const std::string& provider, const Memory& from, const Memory& to)
      : options_{.fabric_provider = provider},
        source_(nic_, {from.address(), from.size()}, {}, Registration::Access::read_by_peers),
        target_(nic_, {to.address(), to.size()}, {}, Registration::Access::written_by_our_reads) {
    std::array<char, 512> address{};
    std::size_t size = address.size();
    check_fabric(fi_getname(&sender_.endpoint->fid, address.data(), &size), "name an endpoint");
    check_fabric(fi_av_insert(receiver_.peers.get(), address.data(), 1, &peer_, 0, nullptr),
                 "connect");
  }

  void move(const std::vector<iovec>& from, const std::vector<iovec>& to) const {
    const std::jthread server([this](const std::stop_token& stop) {
      while (!stop.stop_requested()) sender_.collect();
    });
    const Window& window = source_.window();
    std::vector<fi_context2> contexts(to.size());
    for (std::size_t posted = 0, finished = 0; finished < to.size();) {
      for (; posted < to.size(); ++posted) {
        const ssize_t result = fi_read(
            receiver_.endpoint.get(), to[posted].iov_base, to[posted].iov_len, target_.descriptor(),
            peer_, window.remote + (address_of(from[posted].iov_base) - window.address), window.key,
            &contexts[posted]);
        if (result == -FI_EAGAIN) break;
        check_fabric(result, "post a read");
      }
      finished += receiver_.collect();
    }
  }

 private:
  struct Side {
    explicit Side(const Nic& nic) {
      fi_av_attr table{};
      fi_cq_attr queue{.format = FI_CQ_FORMAT_CONTEXT};
      peers = open_fabric_object<fid_av>(
          "open", [&](auto made) { return fi_av_open(nic.domain(), &table, made, nullptr); });
      completions = open_fabric_object<fid_cq>(
          "open", [&](auto made) { return fi_cq_open(nic.domain(), &queue, made, nullptr); });
      endpoint = open_fabric_object<fid_ep>(
          "open", [&](auto made) { return fi_endpoint(nic.domain(), &nic.info(), made, nullptr); });
      check_fabric(fi_ep_bind(endpoint.get(), &peers->fid, 0), "bind");
      check_fabric(fi_ep_bind(endpoint.get(), &completions->fid, FI_TRANSMIT | FI_RECV), "bind");
      check_fabric(fi_enable(endpoint.get()), "start");
    }

    std::size_t collect() const {
      std::array<fi_cq_entry, 128> finished{};
      const ssize_t count = fi_cq_read(completions.get(), finished.data(), finished.size());
      if (count == -FI_EAGAIN) return 0;
      check_fabric(count, "read");
      return count;
    }

    FabricPtr<fid_av> peers;
    FabricPtr<fid_cq> completions;
    FabricPtr<fid_ep> endpoint;
  };

  Options options_;
  std::shared_ptr<const Nic> nic_ = Nics(options_).nearest({.host = {127, 0, 0, 1}});
  Registration source_;
  Registration target_;
  Side sender_{*nic_};
  Side receiver_{*nic_};
  fi_addr_t peer_ = FI_ADDR_UNSPEC;
};

}  // namespace baton::kv::test

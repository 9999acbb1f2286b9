/* The C interface of libbaton_kv, which moves paged KV and indexer caches from prefill to decode.
 * docs/transfer.md has its layouts, protocol and rules, and docs/transports.md its transports.
 *
 * A later release only adds functions, and fields at the end of a struct. Zero a struct and set its
 * `struct_size` to its sizeof: a field that is zero takes its default.
 *
 * A function that fails returns NULL or -1, or 0 for a port or a size, and baton_kv_last_error()
 * tells why. Any thread may call any function. Only the ones that say so wait, and a `_free` takes
 * NULL too. */
#ifndef BATON_KV_H
#define BATON_KV_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(readability-identifier-naming): these follow C's habits. */

/* Goes up when something is added. A library serves programs built for its version or a lower. */
#define BATON_KV_ABI_VERSION 3
uint32_t baton_kv_abi_version(void);

/* Of this thread's last call that failed. It lasts until the next one does. */
const char* baton_kv_last_error(void);

/* ---- Memory ---- */

/* Zeroed host memory that a receiver on the same host can read without a socket. */
typedef struct baton_kv_memory baton_kv_memory;
baton_kv_memory* baton_kv_memory_new(uint64_t bytes);
void* baton_kv_memory_base(const baton_kv_memory* memory);
void baton_kv_memory_free(baton_kv_memory* memory);

/* One kind of state of one layer, such as "k", "v", "latent", "index_keys" or "index_scales". The
 * two sides' planes are matched by name and layer. A row is one head of one token, and lies at
 *
 *   base + page * page_stride + head * head_stride + token * token_stride
 *
 * where `head` counts from this rank's first, and `token` from the start of its page. */
typedef struct baton_kv_plane {
  const char* name;
  uint64_t layer; /* in the whole model */
  /* In the whole model; 1 for MLA and indexers. Tensor-parallel ranks share them out evenly and in
   * order. Where there are more ranks than heads, neighbours hold copies. */
  uint64_t heads;
  void* base;
  uint64_t row_bytes;
  uint64_t page_stride;
  uint64_t head_stride;
  uint64_t token_stride;
  uint64_t optional; /* 1 if the receiver can do without it, as with a draft layer */
} baton_kv_plane;

/* The cache of one rank. */
typedef struct baton_kv_layout {
  size_t struct_size;
  const char* model;  /* names the weights; both sides must agree on it */
  const char* format; /* names the element format and any scales outside the pages; the same */
  uint64_t page_tokens;
  uint64_t page_count;
  /* 1 if the order inside a page is the engine's secret. A row is then one head of a whole page,
   * `token_stride` is unused, and both sides need the same page size. */
  uint64_t whole_pages;
  /* Its place among the ranks that serve one request. With DP-attention, tp_size is tp / dp. The
   * sizes default to 1. */
  uint64_t tp_rank;
  uint64_t tp_size;
  uint64_t stage;
  uint64_t stages;
  const baton_kv_plane* planes;
  size_t plane_count;
  size_t plane_size;  /* sizeof(baton_kv_plane) */
  uint64_t on_device; /* 1 if the planes are in the memory of the CUDA device `device` */
  uint64_t device;
  const baton_kv_memory* memory; /* if the planes lie in such memory */
} baton_kv_layout;

/* Checks and copies the layout. The planes' memory must stay until every transfer is released. A
 * receiver may keep a sender's GPU memory mapped for 30 s more, or until the sender is freed. */
typedef struct baton_kv_pool baton_kv_pool;
baton_kv_pool* baton_kv_pool_new(const baton_kv_layout* layout);
void baton_kv_pool_free(baton_kv_pool* pool);

/* ---- The two ends ---- */

typedef struct baton_kv_options {
  size_t struct_size;
  const void* secret; /* at least 16 bytes, the same on both ends */
  size_t secret_bytes;
  uint64_t timeout_ms;       /* for each wait for the peer [300,000] */
  uint64_t lease_ms;         /* how long an offer waits for its receivers [timeout_ms] */
  uint64_t no_shared_memory; /* 1 rules out "ipc" and "shm" */
  uint64_t slot_bytes;       /* of each staging slot [16 MiB] */
  uint64_t max_blocks;       /* that a kernel, ours or NCCL's, may take of the GPU [no limit] */

  /* Since ABI version 3. */
  /* "auto", or those that may be used, with commas: "ipc", "shm", "fabric", "nccl", "tcp".
   * "auto,-nccl" leaves one out. [auto] */
  const char* transports;
  const char* fabric_provider; /* libfabric's name for it [verbs or efa, where there is one] */
  const char* fabric_device;   /* the provider's domain, such as "mlx5_0" [nearest to the GPU] */
  uint64_t tls;                /* 1 to encrypt all that leaves the host. One end is enough to ask */
  uint64_t max_pairs;          /* NCCL communicators of one GPU [8] */
} baton_kv_options;

/* The most memory that one end with these options takes of a GPU, however many peers it has. NCCL's
 * part of it is an estimate. The secret may be left out. Since ABI version 3. */
uint64_t baton_kv_device_bytes(const baton_kv_options* options);

typedef struct baton_kv_peer {
  const char* host;
  uint16_t port;
} baton_kv_peer;

/* What is to be moved. Both sides must give the same, but for `first_token`. */
typedef struct baton_kv_manifest {
  size_t struct_size;
  uint64_t room; /* names the attempt, and is never used again */
  uint64_t token_count;
  uint64_t token_digest; /* of the ids and the salt, in any way that both sides share */
  /* The receiver holds the tokens before it, which are whole pages or all. The sender leaves 0. */
  uint64_t first_token;
} baton_kv_manifest;

typedef struct baton_kv_transfer baton_kv_transfer;

/* The prefill end. Port 0 takes a free one. Freeing an end fails its transfers, and waits for its
 * threads. */
typedef struct baton_kv_sender baton_kv_sender;
baton_kv_sender* baton_kv_sender_new(const baton_kv_peer* address, const baton_kv_options* options);
uint16_t baton_kv_sender_port(const baton_kv_sender* sender);
void baton_kv_sender_free(baton_kv_sender* sender);

/* Every rank of the prefill group offers its pool. It succeeds once every rank of the decode group
 * has its part. */
baton_kv_transfer* baton_kv_offer(baton_kv_sender* sender, const baton_kv_pool* pool,
                                  const baton_kv_manifest* manifest);
/* Tells the room's receivers, now or when they come, that nothing will be offered. */
int baton_kv_sender_refuse(baton_kv_sender* sender, uint64_t room, const char* reason);

/* The decode end. */
typedef struct baton_kv_receiver baton_kv_receiver;
baton_kv_receiver* baton_kv_receiver_new(const baton_kv_options* options);
void baton_kv_receiver_free(baton_kv_receiver* receiver);

/* Every rank of the decode group expects its part, and the group goes on only if all succeed.
 * `senders` has an address for each prefill rank, in the order stage * tp_size + tp_rank, or one
 * that serves them all. `pages` are reserved for the tokens from `first_token` on. On a GPU, none
 * of the engine's kernels may still use them: our streams do not wait for the engine's. */
baton_kv_transfer* baton_kv_expect(baton_kv_receiver* receiver, const baton_kv_peer* senders,
                                   size_t sender_count, const baton_kv_pool* pool,
                                   const baton_kv_manifest* manifest, const uint32_t* pages,
                                   size_t page_count);
/* Fails the room's offers, so that their pages are free at once. */
int baton_kv_receiver_refuse(baton_kv_receiver* receiver, const baton_kv_peer* senders,
                             size_t sender_count, uint64_t room, const char* reason);
/* Starts the lease of the room's offers anew. */
int baton_kv_receiver_renew(baton_kv_receiver* receiver, const baton_kv_peer* senders,
                            size_t sender_count, uint64_t room);

/* ---- Fetching a prefix (since ABI version 2) ---- */

/* Asks the senders to offer, in a new room, the prefix that `key` names. The two ends agree on what
 * a key means, and it has at most 4,096 bytes. The caller then calls baton_kv_expect. */
int baton_kv_receiver_ask(baton_kv_receiver* receiver, const baton_kv_peer* senders,
                          size_t sender_count, uint64_t room, const void* key, size_t key_bytes);
/* Takes the oldest such request, to be answered with baton_kv_offer or baton_kv_sender_refuse.
 * `key` must have room for 4,096 bytes. Returns 1, or 0 if there is none, or -1 on an error. */
int baton_kv_sender_next_fetch(baton_kv_sender* sender, uint64_t* room, void* key,
                               size_t* key_bytes);

/* ---- Starting up (since ABI version 3) ---- */

/* These do at once what the pool's first transfer would otherwise wait for: they allocate the
 * staging slots, load NCCL's kernels and register the pool with the network card. They fail if no
 * transport can move the pool. Pools on one GPU share their end's slots. Once a pool in host memory
 * is prepared, that memory must stay mapped as it is until the pool is freed. */
int baton_kv_sender_prepare(baton_kv_sender* sender, const baton_kv_pool* pool);
int baton_kv_receiver_prepare(baton_kv_receiver* receiver, const baton_kv_pool* pool);

/* ---- A transfer ---- */

/* For the sender, in this order: where the whole prompt's cache will be; how much of it is final,
 * as often as that grows; and up to 4,096 bytes for the receiver, which gets those of the last
 * stage's first rank. On a GPU, tokens are final once the kernels that wrote them have finished.
 * A wrong page list or count fails the transfer. */
int baton_kv_set_pages(baton_kv_transfer* transfer, const uint32_t* pages, size_t page_count);
int baton_kv_mark_ready(baton_kv_transfer* transfer, uint64_t tokens);
int baton_kv_seal(baton_kv_transfer* transfer, const void* metadata, size_t metadata_bytes);
/* Between two baton_kv_mark_ready: `tokens` are final in the layers below `layers`, which count in
 * the whole model. Those layers travel while the next are computed. Since ABI version 3. */
int baton_kv_mark_layers_ready(baton_kv_transfer* transfer, uint64_t tokens, uint64_t layers);

#define BATON_KV_WAITING 0
#define BATON_KV_MATCHED 1 /* both sides agree, and decode's pages are reserved */
#define BATON_KV_SUCCEEDED 2
#define BATON_KV_FAILED 3
int baton_kv_phase(const baton_kv_transfer* transfer);

/* 1 once it has ended and nothing reads or writes its pages any more. Only then may they be used
 * again. It waits up to `wait_ms` for that. With "shm" or "ipc", a receiver may still read a failed
 * offer's pages, but its transfer then fails. */
int baton_kv_released(const baton_kv_transfer* transfer, uint64_t wait_ms);

/* These copy up to `capacity` bytes, with no NUL after them, and return how many there are. */
size_t baton_kv_error(const baton_kv_transfer* transfer, char* out, size_t capacity);
size_t baton_kv_metadata(const baton_kv_transfer* transfer, void* out, size_t capacity);

/* "ipc", "shm", "fabric", "nccl", "tcp" or "tls" once it is matched, and "" before. */
const char* baton_kv_transport(const baton_kv_transfer* transfer);
/* Why no better transport was taken, for a log. It copies as baton_kv_error does, and is empty if
 * the best was. Since ABI version 3. */
size_t baton_kv_passed_over(const baton_kv_transfer* transfer, char* out, size_t capacity);

/* Fails it, unless it has ended. */
void baton_kv_cancel(baton_kv_transfer* transfer);
/* Cancels it, and waits until it is released. In host memory that waits for the peer for a second
 * at most. */
void baton_kv_transfer_free(baton_kv_transfer* transfer);

/* NOLINTEND(readability-identifier-naming) */

#ifdef __cplusplus
}
#endif

#endif

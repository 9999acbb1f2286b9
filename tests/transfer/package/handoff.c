/* Moves a prompt through the C interface, from pages of 2 tokens into pages of 4. */

#include <baton_kv.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) check(condition, #condition)

static void check(int holds, const char* text) {
  if (holds) return;
  printf("failed: %s (%s)\n", text, baton_kv_last_error());
  exit(1);
}

/* Eight tokens of one byte each. */
static baton_kv_pool* make_pool(char* bytes, uint64_t page_tokens, const baton_kv_memory* memory) {
  const baton_kv_plane plane = {
      .name = "k", .base = bytes, .row_bytes = 1, .page_stride = page_tokens, .token_stride = 1};
  const baton_kv_layout layout = {.struct_size = sizeof layout,
                                  .page_tokens = page_tokens,
                                  .page_count = 8 / page_tokens,
                                  .planes = &plane,
                                  .plane_count = 1,
                                  .plane_size = sizeof plane,
                                  .memory = memory};
  return baton_kv_pool_new(&layout);
}

static void move_prompt(baton_kv_sender* sender, baton_kv_receiver* receiver) {
  baton_kv_memory* memory = baton_kv_memory_new(8);
  char* source = memcpy(baton_kv_memory_base(memory), "ll??o?he", 8);
  char target[] = "........";
  baton_kv_pool* from = make_pool(source, 2, memory);
  baton_kv_pool* to = make_pool(target, 4, NULL);
  const baton_kv_manifest manifest = {.struct_size = sizeof manifest, .room = 1, .token_count = 5};
  const baton_kv_peer peer = {"127.0.0.1", baton_kv_sender_port(sender)};
  const uint32_t from_pages[] = {3, 0, 2};
  const uint32_t to_pages[] = {1, 0};

  CHECK(baton_kv_sender_prepare(sender, from) == 0 && baton_kv_receiver_prepare(receiver, to) == 0);

  baton_kv_transfer* sent = baton_kv_offer(sender, from, &manifest);
  baton_kv_transfer* received = baton_kv_expect(receiver, &peer, 1, to, &manifest, to_pages, 2);
  CHECK(baton_kv_set_pages(sent, from_pages, 3) == 0);
  CHECK(baton_kv_mark_layers_ready(sent, 5, 1) == 0);
  CHECK(baton_kv_mark_ready(sent, 5) == 0);
  CHECK(baton_kv_seal(sent, "42", 2) == 0);

  char metadata[8] = "";
  CHECK(baton_kv_released(received, 20000) && baton_kv_phase(received) == BATON_KV_SUCCEEDED);
  CHECK(strcmp(target, "o...hell") == 0);
  CHECK(baton_kv_metadata(received, metadata, 7) == 2 && strcmp(metadata, "42") == 0);
  CHECK(strcmp(baton_kv_transport(received), "shm") == 0);
  CHECK(baton_kv_passed_over(received, NULL, 0) == 0);

  /* Freeing it sooner would cancel it, and close the link that the next call uses. */
  CHECK(baton_kv_released(sent, 20000) && baton_kv_phase(sent) == BATON_KV_SUCCEEDED);
  baton_kv_transfer_free(received);
  baton_kv_transfer_free(sent);
  baton_kv_pool_free(to);
  baton_kv_pool_free(from);
  baton_kv_memory_free(memory);
}

/* In a fetch, the receiver first names what it wants. */
static void ask_for_prefix(baton_kv_sender* sender, baton_kv_receiver* receiver) {
  const baton_kv_peer peer = {"127.0.0.1", baton_kv_sender_port(sender)};
  char key[4096];
  size_t key_bytes = 0;
  uint64_t room = 0;
  CHECK(baton_kv_receiver_ask(receiver, &peer, 1, 7, "prefix", 6) == 0);
  while (baton_kv_sender_next_fetch(sender, &room, key, &key_bytes) == 0) sched_yield();
  CHECK(room == 7 && key_bytes == 6 && memcmp(key, "prefix", 6) == 0);
}

/* A program built for another version passes a shorter or a longer struct. */
static void try_other_versions(baton_kv_options options) {
  struct {
    baton_kv_options known;
    uint64_t added_later;
  } newer = {options, 0};
  newer.known.struct_size = sizeof newer;
  options.struct_size = offsetof(baton_kv_options, timeout_ms);
  options.slot_bytes = 1; /* wrong, and past its end */

  baton_kv_receiver* receivers[] = {baton_kv_receiver_new(&options),
                                    baton_kv_receiver_new(&newer.known)};
  CHECK(receivers[0] != NULL && receivers[1] != NULL);
  baton_kv_receiver_free(receivers[0]);
  baton_kv_receiver_free(receivers[1]);
  newer.added_later = 1;
  CHECK(baton_kv_receiver_new(&newer.known) == NULL && strstr(baton_kv_last_error(), "too old"));
}

int main(void) {
  baton_kv_options options = {
      .struct_size = sizeof options, .secret = "sixteen or more bytes", .secret_bytes = 15};
  CHECK(baton_kv_abi_version() >= BATON_KV_ABI_VERSION);
  CHECK(baton_kv_receiver_new(&options) == NULL && strstr(baton_kv_last_error(), "secret is 15"));
  CHECK(baton_kv_pool_new(NULL) == NULL && strstr(baton_kv_last_error(), "the layout is NULL"));
  CHECK(baton_kv_device_bytes(&options) > 0);
  options.secret_bytes = 21;
  try_other_versions(options);

  const baton_kv_peer address = {"127.0.0.1", 0};
  baton_kv_sender* sender = baton_kv_sender_new(&address, &options);
  baton_kv_receiver* receiver = baton_kv_receiver_new(&options);
  CHECK(sender != NULL && receiver != NULL);
  move_prompt(sender, receiver);
  ask_for_prefix(sender, receiver);
  baton_kv_receiver_free(receiver);
  baton_kv_sender_free(sender);
  return 0;
}

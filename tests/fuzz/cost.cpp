// What a request costs. The input is a character for the model, a digit for the route, and a body
// in which (Ntext) stands for `text` 4^N times over, with each # in it replaced by the count so
// far.
//
// It is a finding if memory outgrows the request's Budget, or if time outgrows the steps that were
// charged to it, since those are bounded by the body.

#include <algorithm>
#include <ctime>
#include <tuple>

#include <malloc.h>

#include "baton/base/budget.h"

#include "fuzzer.h"
#include "serve_request.h"
#include "support/shared_data.h"

namespace {

thread_local std::int64_t live_bytes = 0;
thread_local std::int64_t peak_bytes = 0;

}  // namespace

void* operator new(std::size_t size) {
  void* memory = std::malloc(std::max<std::size_t>(size, 1));
  if (memory == nullptr) throw std::bad_alloc();
  live_bytes += static_cast<std::int64_t>(malloc_usable_size(memory));
  peak_bytes = std::max(peak_bytes, live_bytes);
  return memory;
}

void* operator new(std::size_t size, const std::nothrow_t& /*tag*/) noexcept {
  try {
    return operator new(size);
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
}

void operator delete(void* memory) noexcept {
  live_bytes -= static_cast<std::int64_t>(malloc_usable_size(memory));
  std::free(memory);
}

void operator delete(void* memory, std::size_t /*size*/) noexcept {
  operator delete(memory);
}

namespace baton::fuzz {
namespace {

constexpr std::size_t kMaxBodyBytes = 1 << 20;
constexpr std::size_t kContextTokens = 131'072;

// Appends up to the end of the input or of the group. Returns what is left after that.
std::string_view expand(std::string_view input, std::size_t count, int depth, std::string& body) {
  while (!input.empty() && body.size() < kMaxBodyBytes) {
    const char byte = input[0];
    input.remove_prefix(1);
    if (byte == ')' && depth > 0) break;
    if (byte != '(' || depth == 2) {
      body += byte == '#' && depth > 0 ? std::to_string(count) : std::string{byte};
      continue;
    }
    const std::size_t times = std::size_t{1} << (2 * take_choice(input, 10));
    const std::string_view group = input;
    for (std::size_t turn = 0, before = SIZE_MAX; turn < times && body.size() != before; ++turn) {
      before = body.size();
      input = expand(group, turn, depth + 1, body);
    }
  }
  return input;
}

std::vector<std::unique_ptr<chat::Model>> load_models() {
  auto models = load_own_models();
  std::vector<std::filesystem::path> files;
  std::error_code absent;
  for (const auto& file :
       std::filesystem::directory_iterator(test::shared_data("templates"), absent))
    if (file.path().extension() == ".jinja") files.push_back(file.path());
  std::ranges::sort(files);
  for (const auto& file : files)
    models.push_back(chat::load_byte_model({}, {.template_file = file, .cache_bytes = 0}));
  return models;
}

struct Cost {
  double seconds = 0;
  double steps = 0;
  std::int64_t bytes = 0;
};

Cost measure(std::size_t route, const std::string& body, const chat::Model& model) {
  const std::int64_t bytes_before = peak_bytes = live_bytes;
  const std::clock_t start = std::clock();
  const Budget budget(body.size(), nullptr);
  Budget::fit_to_context(kContextTokens);
  try {
    // A refusal has its cost too.
    std::ignore = catching([&] { serve_request(route, body, model, [](const std::string&) {}); });
  } catch (const OverBudget& over) {
    require(over.error().kind == ErrorKind::invalid, "a refusal is the client's fault");
  }
  return {static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC,
          static_cast<double>(budget.steps_spent()), peak_bytes - bytes_before};
}

// By the time of a step in a plain chat, in this build and on this machine.
bool outgrows_its_steps(const Cost& cost, const chat::Model& plain_model) {
  static const Cost usual = [&] {
    std::string body;
    expand(R"({"messages":[(6{"role":"user","content":"#"},){"role":"user","content":""}]})", 0, 0,
           body);
    return measure(0, body, plain_model);
  }();
  return cost.seconds > 8 * usual.seconds / usual.steps * (cost.steps + 50'000);
}

}  // namespace

void consume(std::string_view input) {
  static const auto models = load_models();
  const chat::Model& model = *models.at(take_choice(input, models.size()));
  const std::size_t route = take_choice(input, kRoutes);
  std::string body;
  expand(input, 0, 0, body);

  const Cost cost = measure(route, body, model);
  // A string that grows holds its old bytes beside twice as many new ones.
  require(cost.bytes < 3 * Budget::Limits::of_request(body.size(), kContextTokens).bytes,
          "memory keeps to the budget");
  // Tests that replay the corpus are not timed. A hiccup of the machine does not come three times.
  if (!BATON_IS_FUZZING || !outgrows_its_steps(cost, *models[0])) return;
  require(!outgrows_its_steps(measure(route, body, model), *models[0]) ||
              !outgrows_its_steps(measure(route, body, model), *models[0]),
          "all work is charged");
}

}  // namespace baton::fuzz

// Offers the kernels to XLA, with its buffers and its own threads.
#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <mutex>
#include <string_view>
#include <thread>
#include <vector>

#include "call.h"
#include "xla/ffi/api/ffi.h"

namespace ffi = xla::ffi;

// `simd128` is NEON on Arm. On x86 it is slower than XLA, and only tests ask for it.
extern const Kernels avx512, avx2, simd128;

namespace {

const Kernels* kernels_for(std::string_view name) {
#if defined(__x86_64__)
  if (name == "avx512" && __builtin_cpu_supports("avx512f")) return &avx512;
  if (name == "avx2" && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
    return &avx2;
  if (name == "sse2") return &simd128;
#else
  if (name == "neon") return &simd128;
#endif
  return nullptr;
}

// One call's tasks. A late helper may outlive the call, but then finds none left to take.
struct Board {
  std::vector<std::atomic<bool>> taken;
  std::atomic<Index> done = 0;
  const std::function<void(Index)>& task;

  Board(Index count, const std::function<void(Index)>& task) : taken(count), task(task) {}

  // Each thread starts at a place of its own, and so tends to meet rows that its cache holds.
  void work(Index thread, Index threads) {
    for (Index count = taken.size(), i = 0; i < count; i++) {
      Index next = (thread * count / threads + i) % count;
      if (!taken[next].exchange(true)) task(next), done++;
    }
  }
};

constexpr int LINGER_MICROSECONDS = 500;
std::shared_ptr<Board> latest;
std::mutex latest_lock;
std::atomic<Index> posted = 0, helpers = 0;

// Waking a thread can take as long as a whole call, so a helper stays a moment for the next one.
void help(Index thread, Index threads) {
  using Clock = std::chrono::steady_clock;
  for (Index seen = -1; seen != posted;) {
    std::unique_lock lock(latest_lock);
    auto board = latest;
    seen = posted;
    lock.unlock();
    board->work(thread, threads);
    auto until = Clock::now() + std::chrono::microseconds(LINGER_MICROSECONDS);
    while (seen == posted && Clock::now() < until) std::this_thread::yield();
  }
  helpers--;
}

// This thread works too, and waits only for tasks that have begun. So a busy pool can't hold it up.
void share_out(ffi::ThreadPool& pool, Index count, const std::function<void(Index)>& task) {
  Index threads = std::min(count, pool.num_threads());
  if (threads <= 1) {
    for (Index i = 0; i < count; i++) task(i);
    return;
  }
  auto board = std::make_shared<Board>(count, task);
  std::unique_lock lock(latest_lock);
  latest = board, posted++;
  lock.unlock();
  for (Index thread = helpers + 1; thread < threads; thread++)
    helpers++, pool.Schedule([=] { help(thread, threads); });
  board->work(0, threads);
  while (board->done < count) std::this_thread::yield();
}

// Under vmap, every array has more axes before its last two, of size 1 where it isn't mapped.
Matrix matrix_of(const ffi::AnyBuffer& buffer, ffi::AnyBuffer::Dimensions mapped, Index number) {
  auto shape = buffer.dimensions();
  Index axes = mapped.size(), rows = shape[axes], columns = shape[axes + 1];
  Index offset = 0, step = rows * columns;
  for (Index axis = axes; axis--; number /= mapped[axis], step *= shape[axis])
    offset += number % mapped[axis] % shape[axis] * step;
  return {buffer.typed_data<float>() + offset, rows, columns, columns};
}

struct XlaCall final : Call {
  struct alignas(64) Line {
    char bytes[64];
  };
  // The heap is too slow for this, so a thread's next call takes over the memory of its last.
  static inline thread_local std::vector<std::vector<Line>> blocks;
  size_t used = 0;
  ffi::ThreadPool& pool;

  explicit XlaCall(ffi::ThreadPool& pool) : pool(pool) {
#ifdef __SANITIZE_ADDRESS__
    blocks.clear();  // a block that is larger than was asked for would hide an overrun
#endif
  }
  void* allocate(Index bytes) override {
    auto& block = used < blocks.size() ? blocks[used] : blocks.emplace_back();
    block.resize(std::max(block.size(), (bytes + sizeof(Line) - 1) / sizeof(Line)));
    return used++, block.data();
  }
  void parallel(Index count, void (*task)(void*, Index), void* context) override {
    share_out(pool, count, [=](Index i) { task(context, i); });
  }
};

ffi::Error handle(ffi::ThreadPool pool, ffi::RemainingArgs arguments, ffi::RemainingRets results,
                  std::string_view instructions, std::string_view kernel, Index parts,
                  bool rectified, bool normalised) {
  const Kernels* kernels = kernels_for(instructions);
  if (!kernels) return ffi::Error::InvalidArgument("This CPU can't run these kernels.");
  std::vector<ffi::AnyBuffer> buffers;
  for (size_t i = 0; i < arguments.size(); i++)
    buffers.push_back(*arguments.get<ffi::AnyBuffer>(i));
  for (size_t i = 0; i < results.size(); i++) buffers.push_back(**results.get<ffi::AnyBuffer>(i));
  auto shape = buffers.back().dimensions(), mapped = shape.first(shape.size() - 2);
  Index count = 1;
  for (Index size : mapped) count *= size;

  share_out(pool, count, [&](Index number) {
    std::vector<Matrix> matrices;
    for (auto& buffer : buffers) matrices.push_back(matrix_of(buffer, mapped, number));
    XlaCall call(pool);
    call.in = matrices.data(), call.inputs = arguments.size();
    call.out = call.in + call.inputs, call.outputs = results.size();
    for (const Kernel& each : *kernels)
      if (kernel == each.name) each.run(call, {parts, rectified, normalised});
  });
  return ffi::Error::Success();
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" bool covey_can_run(const char* instructions) { return kernels_for(instructions); }

XLA_FFI_DEFINE_HANDLER_SYMBOL(covey_kernels, handle,
                              ffi::Ffi::Bind()
                                  .Ctx<ffi::ThreadPool>()
                                  .RemainingArgs()
                                  .RemainingRets()
                                  .Attr<std::string_view>("instructions")
                                  .Attr<std::string_view>("kernel")
                                  .Attr<Index>("parts")
                                  .Attr<bool>("rectified")
                                  .Attr<bool>("normalised"));
#pragma GCC visibility pop

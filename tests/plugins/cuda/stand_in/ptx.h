// The PTX that tensel prints, as the PTX ISA defines it. An instruction gets the address of each
// operand. What the hardware does in the background is done as late as it may be, and a copy
// spoils its target at once, so that a missing wait shows.
namespace __host {
alignas(1024) static char shared[228 << 10];
template <class T> T& as(void* operand) { return *(T*)operand; }
inline unsigned thread() { return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x; }

inline void cvt_rn_f16_f32(void** o) { as<unsigned short>(o[0]) = to_half(as<float>(o[1])); }
inline void cvt_f32_f16(void** o) { as<float>(o[0]) = from_half(as<unsigned short>(o[1])); }
inline void cvt_rn_f16x2_f32(void** o) {
  as<unsigned>(o[0]) = unsigned(to_half(as<float>(o[1]))) << 16 | to_half(as<float>(o[2]));
}
inline void ex2_approx_ftz_f32(void** o) { as<float>(o[0]) = exp2f(as<float>(o[1])); }

template <class Job, int MOST> struct batches {
  Job jobs[MOST];
  unsigned ends[64], begun, done, committed, awaited;
  Job& begin() { return __faults += begun - done == MOST, jobs[begun++ % MOST]; }
  void commit() { ends[committed++ % 64] = begun; }
  void wait(unsigned pending) {
    for (; committed - awaited > pending; awaited++)
      while (done != ends[awaited % 64]) jobs[done++ % MOST].run();
  }
};

struct copy {
  char *to, *from;
  int size, taken;
  void run() { __builtin_memset(to, 0, size), __builtin_memcpy(to, from, taken); }
};
static batches<copy, 1024> copies[1024];
inline void cp_async(void** o, int size) {
  copy job{shared + as<unsigned>(o[0]), as<char*>(o[1]), size, as<int>(o[2])};
  __faults += (long)job.to % size || (job.taken && (long)job.from % size);
  __builtin_memset(job.to, 0xff, size);
  copies[thread()].begin() = job;
}
inline void cp_async_commit_group(void**) { copies[thread()].commit(); }
inline void cp_async_wait_group(void**, int pending) { copies[thread()].wait(pending); }

// Shows each thread's operands to its warp, for as long as this lives.
static void** offered[1024];
struct warp {
  void*** lanes = offered + thread() / 32 * 32;
  int group = thread() % 32 / 4, member = thread() % 4;
  warp(void** o) { offered[thread()] = o, __syncthreads(); }
  ~warp() { __syncthreads(); }
  unsigned word(int lane, int operand) const { return as<unsigned>(lanes[lane][operand]); }
};

inline void ldmatrix(void** o, bool transposed) {
  warp all(o);
  auto at = [&](int block, int row, int column) -> unsigned {
    __faults += all.word(8 * block + row, 4) % 16;
    return ((unsigned short*)(shared + all.word(8 * block + row, 4)))[column];
  };
  for (int block = 0, row = all.group, column = 2 * all.member; block < 4; block++)
    as<unsigned>(o[block]) = transposed ? at(block, column, row) | at(block, column + 1, row) << 16
                                        : at(block, row, column) | at(block, row, column + 1) << 16;
}

// Value k of 32 bytes, of which `word` gives each four.
template <class Words> float factor(bool halves, int k, Words word) {
  if (halves) return from_half(word(k / 2) >> k % 2 * 16);
  return __builtin_bit_cast(float, word(k) & ~0x1fffu);
}
inline float left_in_registers(const warp& all, int first, bool halves, int lower, int k) {
  return factor(halves, k, [&](int w) { return all.word(4 * all.group + w % 4, first + lower + w / 4 * 2); });
}

inline void mma(void** o, bool halves) {
  warp all(o);
  for (int i = 0; i < 4; i++)
    for (int k = 0, column = 2 * all.member + i % 2; k < 8 << halves; k++)
      as<float>(o[i]) += left_in_registers(all, 4, halves, i / 2, k) *
          factor(halves, k, [&](int w) { return all.word(4 * column + w % 4, 8 + w / 4); });
}

inline float described(unsigned long long by, bool halves, bool transposed, int mn, int k) {
  unsigned start = (by & 0x3fff) << 4, leading = (by >> 16 & 0x3fff) << 4, stride = (by >> 32 & 0x3fff) << 4;
  unsigned pitch = 256 >> (by >> 62), size = halves ? 2 : 4, across = pitch / size;
  unsigned at = start + (transposed ? mn % across * size + mn / across * leading + k % 8 * pitch + k / 8 * stride
                                    : mn % 8 * pitch + mn / 8 * stride + k * size);
  at ^= (at >> 7) % (pitch / 16) << 4;
  return factor(halves, 0, [&](int) { return halves ? as<unsigned short>(shared + at) : as<unsigned>(shared + at); });
}

struct product {
  float *sums[128], left[2][16];
  unsigned long long a, b;
  int count;
  bool halves, in_memory, adds, transposed;
  void run() {
    int row = thread() % 128 / 32 * 16 + thread() % 32 / 4, depth = 8 << halves;
    for (int i = 0; in_memory && i < 2 * depth; i++)
      left[i % 2][i / 2] = described(a, halves, false, row + i % 2 * 8, i / 2);
    for (int i = 0; i < count; i++) {
      float sum = adds ? *sums[i] : 0;
      for (int k = 0, column = i / 4 * 8 + thread() % 4 * 2 + i % 2; k < depth; k++)
        sum += left[i / 2 % 2][k] * described(b, halves, transposed, column, k);
      *sums[i] = sum;
    }
  }
};
static batches<product, 256> products[512];
inline void wgmma(void** o, int count, bool halves, bool in_memory, bool adds, bool transposed) {
  product& job = products[thread()].begin();
  auto b = as<unsigned long long>(o[count + (in_memory ? 1 : 4)]);
  job = {{}, {}, in_memory ? as<unsigned long long>(o[count]) : 0, b, count, halves, in_memory, adds, transposed};
  __builtin_memcpy(job.sums, o, count * sizeof *o);
  if (in_memory) return;
  warp all(o);
  for (int i = 0; i < 16 << halves; i++) job.left[i % 2][i / 2] = left_in_registers(all, count, halves, i % 2, i / 2);
}
inline void griddepcontrol_wait(void**) {}
inline void wgmma_fence_sync_aligned(void**) {}
inline void wgmma_commit_group_sync_aligned(void**) { products[thread()].commit(); }
inline void wgmma_wait_group_sync_aligned(void**, int pending) { products[thread()].wait(pending); }
}  // namespace __host

inline unsigned long __cvta_generic_to_shared(const void* at) { return (char*)at - __host::shared; }

namespace __host {
#define ON_HALVES(name, op)                                                            \
  inline void name##_lanes(void** o, int lanes) {                                      \
    for (int i = 0; i < lanes; i++) {                                                  \
      auto lane = [&](int at) -> unsigned short& { return ((unsigned short*)o[at])[i]; }; \
      lane(0) = to_half(from_half(lane(1)) op from_half(lane(2)));                     \
    }                                                                                  \
  }                                                                                    \
  inline void name##_f16(void** o) { name##_lanes(o, 1); }                             \
  inline void name##_f16x2(void** o) { name##_lanes(o, 2); }
ON_HALVES(add, +) ON_HALVES(sub, -) ON_HALVES(mul, *)
}

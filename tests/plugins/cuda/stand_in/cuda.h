// As much of CUDA C++ as tensel's source uses, for clang on the CPU. NVRTC has checked the source
// by then, so this only gives it its meaning, as the CUDA C++ Programming Guide states that.
#define __device__
#define __global__
#define __align__(bytes) alignas(bytes)
#define __forceinline__ inline
#define __shared__ static
#define __launch_bounds__(threads)
#define __maxnreg__(count)

#define VECTORS(name, T)                                     \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; };         \
  struct name##3 { T x, y, z; };                             \
  struct alignas(4 * sizeof(T)) name##4 { T x, y, z, w; };
VECTORS(char, signed char) VECTORS(uchar, unsigned char) VECTORS(short, short)
VECTORS(ushort, unsigned short) VECTORS(int, int) VECTORS(uint, unsigned) VECTORS(float, float)
#undef VECTORS

typedef unsigned long long cudaTextureObject_t, cudaSurfaceObject_t;
enum { cudaBoundaryModeZero };
static uint3 threadIdx, blockIdx, blockDim;

// Threads and texel formats are those of examples/c_backend.
namespace __host {
enum { LINEAR, FLAT, SOLID, LAYERED };
struct memory { char* data; long format, channels, pitch, extent[3], kind, has_border, bytes; };
struct thread_ids { uint3 global, local, group; };
union texel { float f32[4]; int i32[4]; };
extern "C" {
void dispatch(void (*)(const thread_ids*), const void* grid), barrier();
texel load_texel(const memory*, int, int, int);
int __faults;
}
static unsigned lanes[1024];
static void** parameters;

template <class T> T fetch(cudaTextureObject_t object, long kind, long x, long y, long z) {
  auto m = (const memory*)object;
  bool floats = m->format == 'f' || m->format == 'e' || m->format == 'n';
  __faults += m->kind != kind || floats != __is_same(T, float4);
  long at[] = {x, y, z};
  for (int axis = 0; axis < 3; axis++) {
    bool zeros = kind == LINEAR || (m->has_border && !(kind == LAYERED && axis == 2));
    if (at[axis] >= 0 && at[axis] < m->extent[axis]) continue;
    if (zeros) return {};
    at[axis] = at[axis] < 0 ? 0 : m->extent[axis] - 1;
  }
  texel found = load_texel(m, at[0], at[1], at[2]);
  for (int c = m->channels; c < 4; c++) found.i32[c] = -1;  // Undefined.
  return __builtin_bit_cast(T, found);
}

template <class T> void put(T value, cudaSurfaceObject_t object, long kind, int x, int y, int z) {
  auto m = (const memory*)object;
  __faults += m->kind != kind || m->bytes != sizeof(T) || x % sizeof(T);
  if (x < 0 || y < 0 || z < 0 || x >= m->extent[0] * m->bytes || y >= m->extent[1] || z >= m->extent[2])
    return;
  __builtin_memcpy(m->data + (z * m->extent[1] + y) * m->pitch * m->bytes + x, &value, sizeof(T));
}

inline float from_half(unsigned short bits) { return __builtin_bit_cast(__fp16, bits); }
inline unsigned short to_half(float value) {
  __fp16 rounded = value;
  return __builtin_bit_cast(unsigned short, rounded);
}

template <class... A> void call(void (*kernel)(A...)) {
  struct in_order { in_order(void (*kernel)(A...), A... values) { kernel(values...); } };
  void** next = parameters;
  in_order{kernel, *(A*)*next++...};
}
template <class... A> void measure(void (*)(A...), int* sizes) { ((*sizes++ = sizeof(A)), ...); }
}  // namespace __host

#define floor_ __builtin_floorf
template <class T> T tex1Dfetch(cudaTextureObject_t t, int x) {
  return __host::fetch<T>(t, __host::LINEAR, x, 0, 0);
}
template <class T> T tex2D(cudaTextureObject_t t, float x, float y) {
  return __host::fetch<T>(t, __host::FLAT, floor_(x), floor_(y), 0);
}
template <class T> T tex3D(cudaTextureObject_t t, float x, float y, float z) {
  return __host::fetch<T>(t, __host::SOLID, floor_(x), floor_(y), floor_(z));
}
template <class T> T tex2DLayered(cudaTextureObject_t t, float x, float y, int layer) {
  return __host::fetch<T>(t, __host::LAYERED, floor_(x), floor_(y), layer);
}
#undef floor_
template <class T> void surf2Dwrite(T v, cudaSurfaceObject_t s, int x, int y, int) {
  __host::put(v, s, __host::FLAT, x, y, 0);
}
template <class T> void surf3Dwrite(T v, cudaSurfaceObject_t s, int x, int y, int z, int) {
  __host::put(v, s, __host::SOLID, x, y, z);
}
template <class T> void surf2DLayeredwrite(T v, cudaSurfaceObject_t s, int x, int y, int z, int) {
  __host::put(v, s, __host::LAYERED, x, y, z);
}

inline void __syncthreads() {
  uint3 own = threadIdx;
  __host::barrier();
  threadIdx = own;
}
inline unsigned __shfl_sync(unsigned, unsigned value, int lane) {
  unsigned own = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  __host::lanes[own] = value;
  __syncthreads();
  value = __host::lanes[own / 32 * 32 + (lane & 31)];
  __syncthreads();
  return value;
}

extern "C" float fabsf(float), floorf(float), ceilf(float), truncf(float), rintf(float),
    roundf(float), sqrtf(float), expf(float), exp2f(float), expm1f(float), logf(float),
    log2f(float), log1pf(float), sinf(float), cosf(float), tanf(float), asinf(float), acosf(float),
    atanf(float), sinhf(float), coshf(float), tanhf(float), erff(float), erfcf(float),
    atan2f(float, float), powf(float, float), fmodf(float, float), fminf(float, float),
    fmaxf(float, float), fmaf(float, float, float);
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
#define __expf ::expf
#define __logf ::logf
#define __log2f ::log2f
#define __sinf ::sinf
#define __cosf ::cosf
#define __tanf ::tanf
inline float __powf(float x, float y) { return exp2f(y * log2f(x)); }

#define CAST(name, To, From) inline To name(From x) { return __builtin_bit_cast(To, x); }
CAST(__float_as_int, int, float) CAST(__float_as_uint, unsigned, float)
CAST(__int_as_float, float, int) CAST(__uint_as_float, float, unsigned)
#undef CAST
inline int __float2int_rz(float x) { return x >= 0x1p31f ? ~0u >> 1 : int(fmaxf(x, -0x1p31f)); }
inline unsigned __float2uint_rz(float x) { return x >= 0x1p32f ? ~0u : unsigned(fmaxf(x, 0)); }
inline unsigned __float2uint_rn(float x) { return __float2uint_rz(rintf(x)); }
inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline unsigned __umulhi(unsigned x, unsigned y) { return 1ull * x * y >> 32; }

#define UPDATE(name, T, result) inline T name(T* at, T b) { T a = *at; *at = result; return a; }
#define INTEGERS(T)                                                                          \
  inline T min(T a, T b) { return a < b ? a : b; }                                           \
  inline T max(T a, T b) { return a < b ? b : a; }                                           \
  inline T atomicCAS(T* at, T expected, T b) { T a = *at; *at = a == expected ? b : a; return a; } \
  UPDATE(atomicAdd, T, a + 0u + b) UPDATE(atomicExch, T, b) UPDATE(atomicMin, T, min(a, b))  \
  UPDATE(atomicMax, T, max(a, b)) UPDATE(atomicAnd, T, a & b) UPDATE(atomicOr, T, a | b)     \
  UPDATE(atomicXor, T, a ^ b)
INTEGERS(int) INTEGERS(unsigned) UPDATE(atomicAdd, float, a + b)
#undef INTEGERS
#undef UPDATE

#define __CUDA_ARCH__ 900
#include "ptx.h"

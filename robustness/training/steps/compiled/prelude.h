// What a compiled step calls. C++17, with the vector extensions of GCC and Clang.
// No flag may allow fast math: divergence is found by whether x * 0 is 0.

#include <stddef.h>
#if __has_include(<features.h>)
#include <features.h>
#endif

#define INLINE __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")

// glibc has these for whole vectors since 2.35, to within four units in the last place.
#if defined(__x86_64__) && !defined(__clang__) && __GLIBC__ * 100 + __GLIBC_MINOR__ >= 235
#define VECTORIZED __attribute__((const, simd("notinbranch")))
#else
#define VECTORIZED
#endif

#define FUNCTION(name, attributes)                          \
  extern "C" attributes float name##f(float) noexcept;      \
  extern "C" attributes double name(double) noexcept;       \
  inline INLINE float name##_of(float x) { return name##f(x); } \
  inline INLINE double name##_of(double x) { return name(x); }
FUNCTION(sqrt, )
FUNCTION(fabs, )
FUNCTION(exp, VECTORIZED)
FUNCTION(expm1, VECTORIZED)
FUNCTION(log, VECTORIZED)
FUNCTION(log1p, VECTORIZED)
FUNCTION(sin, VECTORIZED)
FUNCTION(cos, VECTORIZED)
FUNCTION(tanh, VECTORIZED)
extern "C" VECTORIZED float powf(float, float) noexcept;
extern "C" VECTORIZED double pow(double, double) noexcept;
inline INLINE float pow_of(float x, float y) { return powf(x, y); }
inline INLINE double pow_of(double x, double y) { return pow(x, y); }

// Has torch carry out a statement on buffers[1], buffers[2] and so on, and write the address of
// the result at buffers[0]. False if torch raised.
typedef bool (*Torch)(long statement, void** buffers);

// Set by a label that is no class. `run` then has Python raise, as torch would have.
static thread_local bool has_stray_label;

template <long ROWS, long CLASSES, long STRIDE, long SKIPPED, class T>
void one_hot(T* to, const long long* labels) {
  for (long i = 0; i < ROWS * CLASSES; i++) to[i] = 0;
  for (long i = 0; i < ROWS; i++) {
    long long label = labels[i * STRIDE];
    if (label == SKIPPED) continue;
    if (0 <= label && label < CLASSES) to[i * CLASSES + label] = 1;
    else has_stray_label = true;
  }
}

// NaN on either side gives NaN.
template <class T> inline INLINE T larger(T a, T b) { return (a != a) | (a > b) ? a : b; }
template <class T> inline INLINE T smaller(T a, T b) { return (a != a) | (a < b) ? a : b; }

// term(0) + ... + term(N - 1), in several running sums so that no addition waits for the last.
template <class T, long N, class Term> inline INLINE T total(Term term) {
  constexpr long SUMS = N >= 256 ? 32 : 8, WHOLE = N / SUMS * SUMS;
  T sum = 0;
  if constexpr (WHOLE > 0) {
    T sums[SUMS] = {};
    for (long i = 0; i < WHOLE; i += SUMS)
#pragma omp simd
      for (long j = 0; j < SUMS; j++) sums[j] += term(i + j);
    for (long j = 0; j < SUMS; j++) sum += sums[j];
  }
  for (long i = WHOLE; i < N; i++) sum += term(i);
  return sum;
}

template <class T, int LANES> struct Vector {
  typedef T type __attribute__((vector_size(LANES * sizeof(T)), aligned(sizeof(T)), may_alias));
};

// to[i][j] = from[j][i], where rows begin TO and FROM elements apart.
template <long ROWS, long COLUMNS, long TO, long FROM, class T>
__attribute__((noinline)) void transpose(T* __restrict to, const T* __restrict from) {
  typedef typename Vector<T, 4>::type Four;
  auto low = [](Four a, Four b) INLINE { return Four{a[0], b[0], a[1], b[1]}; };
  auto high = [](Four a, Four b) INLINE { return Four{a[2], b[2], a[3], b[3]}; };
  constexpr long R = ROWS / 4 * 4, C = COLUMNS / 4 * 4;
  for (long i = 0; i < R; i += 4)
    for (long j = 0; j < C; j += 4) {
      const T* in = from + j * FROM + i;
      T* out = to + i * TO + j;
      Four a = *(Four*)in, b = *(Four*)(in + FROM);
      Four c = *(Four*)(in + 2 * FROM), d = *(Four*)(in + 3 * FROM);
      *(Four*)out = low(low(a, c), low(b, d));
      *(Four*)(out + TO) = high(low(a, c), low(b, d));
      *(Four*)(out + 2 * TO) = low(high(a, c), high(b, d));
      *(Four*)(out + 3 * TO) = high(high(a, c), high(b, d));
    }
  for (long i = 0; i < ROWS; i++)
    for (long j = i < R ? C : 0; j < COLUMNS; j++) to[i * TO + j] = from[j * FROM + i];
}

#if defined(__AVX512F__)
constexpr int VECTOR_BYTES = 64;
#elif defined(__AVX__)
constexpr int VECTOR_BYTES = 32;
#else
constexpr int VECTOR_BYTES = 16;
#endif

// Sixteen registers hold a tile's 6 × 2 sums, two vectors of b and one of a. AVX-512 has 32.
constexpr int WIDEST_STRIP = VECTOR_BYTES == 64 ? 4 : 2;

template <class T, int VECTORS, int LANES> struct Strip {
  static constexpr long COLUMNS = VECTORS * LANES;
};

// Some rows of a strip of a product, which stay in registers.
template <class T, int ROWS, int VECTORS, int LANES> struct Tile {
  typedef typename Vector<T, LANES>::type V;
  V sums[ROWS][VECTORS] = {};

  // Over `count` values of k, where a[i][k] lies at i * AI + k * AK, and b[k][j] at k * BK + j.
  template <long AI, long AK, long BK>
  inline INLINE void add_product(const T* a, const T* b, long count) {
    _Pragma("GCC unroll 4") for (long k = 0; k < count; k++)
      UNROLLED for (int i = 0; i < ROWS; i++)
        UNROLLED for (int j = 0; j < VECTORS; j++)
          sums[i][j] += a[i * AI + k * AK] * *(const V*)(b + k * BK + j * LANES);
  }

  template <long CI, bool ADDED = false> inline INLINE void store(T* c) {
    UNROLLED for (int i = 0; i < ROWS; i++)
      UNROLLED for (int j = 0; j < VECTORS; j++) {
        V* place = (V*)(c + i * CI + j * LANES);
        *place = ADDED ? *place + sums[i][j] : sums[i][j];
      }
  }
};

// Calls work(first column, Strip) for N columns, in the widest strips that fit.
template <class T, long N, int VECTORS = WIDEST_STRIP, long FIRST = 0,
          int LANES = VECTOR_BYTES / sizeof(T), class Work>
inline INLINE void in_strips(Work work) {
  constexpr long WIDTH = VECTORS * LANES, END = FIRST + (N - FIRST) / WIDTH * WIDTH;
  if constexpr (END > FIRST)
    for (long j = FIRST; j < END; j += WIDTH) work(j, Strip<T, VECTORS, LANES>{});
  if constexpr (END < N)
    in_strips<T, N, (VECTORS + 1) / 2, END, (VECTORS > 1 ? LANES : LANES / 2)>(work);
}

// Calls work(first row, Tile of zeros) for M rows of a strip.
template <long M, long ROWS = 6, class T, int VECTORS, int LANES, class Work>
inline INLINE void in_tiles(Strip<T, VECTORS, LANES>, Work work) {
  constexpr long WHOLE = M / ROWS * ROWS;
  for (long i = 0; i < WHOLE; i += ROWS) work(i, Tile<T, ROWS, VECTORS, LANES>{});
  if constexpr (M > WHOLE) work(WHOLE, Tile<T, M - WHOLE, VECTORS, LANES>{});
}

// c = ab for an M×K and a K×N matrix. c is in order, and the others as `add_product` has them.
template <long M, long K, long N, long AI, long AK, long BK, class T>
__attribute__((noinline)) void product(T* c, const T* a, const T* b) {
  in_strips<T, N>([=](long j, auto strip) INLINE {
    in_tiles<M>(strip, [=](long i, auto tile) INLINE {
      tile.template add_product<AI, AK, BK>(a + i * AI, b + j, K);
      tile.template store<N>(c + i * N + j);
    });
  });
}

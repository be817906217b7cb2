// The two functions of convolution.h, for 3 × 3 taps at stride 1 and channels that fill vectors.
// Winograd's method takes 16 products in place of 36 for a square of 2 × 2 results: from taps w and
// a 4 × 4 window d, they are Aᵀ (G w Gᵀ ⊙ B d Bᵀ) A. Larger squares would round more coarsely.
namespace winograd {

constexpr float A[4][2] = {{1, 0}, {1, 1}, {1, -1}, {0, -1}};
constexpr float B[4][4] = {{1, 0, -1, 0}, {0, 1, 1, 0}, {0, -1, 1, 0}, {0, 1, 0, -1}};
constexpr float G[4][3] = {{1, 0, 0}, {.5, .5, .5}, {.5, -.5, .5}, {0, 0, 1}};
// So many are taken at once, and stay in the cache.
constexpr long SQUARES = 24;
// A thread's stack may be too small for them.
template <class T, long K, long N> alignas(64) static thread_local T spread_taps[16][K + 1][N];

// `spread` has a matrix for each of the 16 products, with a spare row that keeps them off the same
// sets of the cache. Its row `at` becomes M square Mᵀ or, BACK, `square` becomes Mᵀ spread M.
// `square` gives an entry's address, which is null outside the image.
template <auto& M, bool BACK, class T, long ROWS, long C, class Square>
inline INLINE void transform(T (&spread)[16][ROWS][C], long at, Square square) {
  constexpr int SIDE = sizeof M[0] / sizeof(float), IN = BACK ? 4 : SIDE, OUT = BACK ? SIDE : 4;
  typedef typename Vector<T, VECTOR_BYTES / sizeof(T)>::type V;
  auto times_row = [](int i, const V* entries) INLINE {
    V sum = -V{};  // Unlike +0, the compiler may leave it out.
    UNROLLED for (int k = 0; k < IN; k++)
      if (T factor = BACK ? M[k][i] : M[i][k]) sum += factor * entries[k];
    return sum;
  };
  for (size_t c = 0; c < C * sizeof(T) / sizeof(V); c++) {
    V given[IN], half[OUT][IN];
    UNROLLED for (int y = 0; y < IN; y++) {
      UNROLLED for (int x = 0; x < IN; x++) {
        V* from = (V*)(BACK ? spread[4 * y + x][at] : square(y, x));
        given[x] = from ? from[c] : V{};
      }
      UNROLLED for (int x = 0; x < OUT; x++) half[x][y] = times_row(x, given);
    }
    UNROLLED for (int y = 0; y < OUT; y++)
      UNROLLED for (int x = 0; x < OUT; x++)
        if (auto to = BACK ? square(y, x) : spread[4 * y + x][at])
          ((V*)to)[c] = times_row(y, half[x]);
  }
}

// The squares of results that have H × W pixels.
template <long IMAGES, long H, long W> struct Squares {
  static constexpr long DOWN = (H + 1) / 2, ACROSS = (W + 1) / 2, COUNT = IMAGES * DOWN * ACROSS;

  // Those from `first` on. Images that are larger or smaller than the results share their centre.
  template <auto& M, bool BACK, long HEIGHT = H, long WIDTH = W, class T, long ROWS, long C>
  __attribute__((noinline))
  static void take(T (&spread)[16][ROWS][C], const T* images, size_t first) {
    constexpr long MARGIN = sizeof M[0] / sizeof(float) / 2 - 1;
    for (size_t n = first; n < first + SQUARES; n++) {
      size_t image = n / ACROSS / DOWN, top = n / ACROSS % DOWN * 2 + (HEIGHT - H) / 2 - MARGIN;
      size_t left = n % ACROSS * 2 + (WIDTH - W) / 2 - MARGIN;
      transform<M, BACK>(spread, n - first, [=](int y, int x) INLINE {
        bool is_inside = image < IMAGES && top + y < HEIGHT && left + x < WIDTH;
        return is_inside ? images + ((image * HEIGHT + top + y) * WIDTH + left + x) * C : nullptr;
      });
    }
  }
};

// A sixteenth of about the pixels that the next squares need, so that memory works during products.
template <long C, class T> inline INLINE void fetch(const T* images, long first, long sixteenth) {
  constexpr long PART = SQUARES * 4 * C / 16;
  prefetch<PART>(images, (first + SQUARES * 4 / 3) * 4 * C + sixteenth * PART);
}

template <long IMAGES, class Y, class X, bool BACK, long K, long N, long WY, long WX, long WK,
          long WN, class T>
__attribute__((noinline)) void convolve(T* to, const T* from, const T* weight) {
  typedef Squares<IMAGES, BACK ? Y::INPUT : Y::OUTPUT, BACK ? X::INPUT : X::OUTPUT> All;
  constexpr long HEIGHT = BACK ? Y::OUTPUT : Y::INPUT, WIDTH = BACK ? X::OUTPUT : X::INPUT;
  alignas(64) T windows[16][SQUARES + 1][K], products[16][SQUARES + 1][N];
  auto& taps = spread_taps<T, K, N>;
  for (long k = 0; k < K; k++) {
    T row[9][N];
    for (long tap = 0; tap < 9; tap++)
      for (long n = 0; n < N; n++)
        row[BACK ? 8 - tap : tap][n] = weight[tap / 3 * WY + tap % 3 * WX + k * WK + n * WN];
    transform<G, false>(taps, k, [&](int y, int x) INLINE { return row[3 * y + x]; });
  }
  for (long first = 0; first < All::COUNT; first += SQUARES) {
    All::template take<B, false, HEIGHT, WIDTH>(windows, from, first);
    for (long p = 0; p < 16; p++) {
      fetch<K>(from, first, p), fetch<N>(to, first, p);
      product<SQUARES, K, N, K, 1, N>(products[p][0], windows[p][0], taps[p][0]);
    }
    All::template take<A, true>(products, to, first);
  }
}

template <long IMAGES, class Y, class X, long K, long N, class T>
__attribute__((noinline)) void weight_gradient(T* to, const T* input, const T* of_output) {
  typedef Squares<IMAGES, Y::OUTPUT, X::OUTPUT> All;
  alignas(64) T windows[16][SQUARES + 1][K], products[16][SQUARES + 1][N];
  auto& taps = spread_taps<T, K, N>;
  __builtin_memset(taps, 0, sizeof taps);
  for (long first = 0; first < All::COUNT; first += SQUARES) {
    All::template take<B, false, Y::INPUT, X::INPUT>(windows, input, first);
    All::template take<A, false>(products, of_output, first);
    for (long p = 0; p < 16; p++) {
      fetch<K>(input, first, p), fetch<N>(of_output, first, p);
      in_strips<T, N, 2>([&](long j, auto strip) INLINE {
        in_tiles<K, VECTOR_BYTES == 64 ? 8 : 6>(strip, [&](long k, auto tile) INLINE {
          tile.template add_product<1, K, N>(windows[p][0] + k, products[p][0] + j, SQUARES);
          tile.template store<N, true>(taps[p][k] + j);
        });
      });
    }
  }
  for (long k = 0; k < K; k++)
    transform<G, true>(taps, k, [=](int y, int x) { return to + ((3 * y + x) * K + k) * N; });
}

}  // namespace winograd

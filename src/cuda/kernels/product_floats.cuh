/* The arithmetic of a product of floats, of any width.
 *
 * Needs: element. */

constexpr bool CODED = false;
typedef float sum;
typedef element filter_weight;
typedef element carried; /* in a register, on its way to shared memory */

/* What the padding of A holds. */
struct padding : zero_padding {
    IG_INLINE padding(const ig_product_arguments &) {
    }
};

template <int WIDTH>
IG_INLINE void add_dot_product(sum &total, pack<element, WIDTH> x, pack<element, WIDTH> w) {
#pragma unroll
    for (int j = 0; j < WIDTH; j++) total += x.at[j] * w.at[j];
}

/* The same for one word of each operand, as the plain tiles hold them. */
typedef float word;

IG_INLINE void add_dot_product(sum &total, word x, word w) {
    total += x * w;
}

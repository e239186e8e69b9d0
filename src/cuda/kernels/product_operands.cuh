/* Where the elements of a product's operands are: what makes a convolution a matrix product.
 *
 * Needs: element, padding, known_sizes, AXES (0 for a plain matrix), BATCH_AXES, TRANSPOSED, PIXELS
 * (those along the last axis that one row stands for), A_VECTORS, B_VECTORS, B_BY_TAPS and
 * B_ROW_MAJOR. */

constexpr int AXIS_SLOTS = AXES ? AXES : 1;

IG_INLINE bool uses_vectors(int when, bool aligned) {
    return when == IG_VECTORS_ALWAYS || (when != IG_VECTORS_NEVER && aligned);
}

/* The input position that the first tap of a row reads, or the distance from there to another tap.
 * `pixel` is the same as an index; it wraps around in the padding. */
struct position {
    int along[AXIS_SLOTS];
    uint32_t pixel;
};

struct tap {
    position offset;
    int index; /* in the weights */
    bool exists;
};

/* One of a layer's matrix products. */
struct product {
    const ig_product_sizes s;
    int group, matrix, a_matrix = 0, b_matrix;
    int phase[AXIS_SLOTS], origin[AXIS_SLOTS], first_tap[AXIS_SLOTS];

    IG_INLINE product(const ig_product_arguments &a, int place) : s(known_sizes(a.sizes)) {
        b_matrix = group = split_off(place, s.groups);
        matrix = BATCH_AXES ? place : 0;
#pragma unroll
        for (int i = BATCH_AXES - 1; i >= 0; i--) {
            int index = split_off(place, a.batch[i].size);
            a_matrix += index * a.batch[i].a_step;
            b_matrix += index * a.batch[i].b_step;
        }
#pragma unroll
        for (int i = AXES - 1; i >= 0; i--) {
            phase[i] = TRANSPOSED ? place % s.axis[i].stride : 0;
            place /= s.axis[i].stride;
            origin[i] = -s.axis[i].pad;
            if (TRANSPOSED) find_first_tap(s.axis[i], phase[i], first_tap[i], origin[i]);
        }
    }

    /* A phase that no tap reaches gets one past the kernel's end. */
    static IG_INLINE void find_first_tap(ig_product_axis axis, int phase, int &first, int &origin) {
        int reach = phase + axis.pad;
#pragma unroll 1
        for (first = 0; first < axis.kernel && reach % axis.stride; first++) reach -= axis.dilation;
        origin = reach / axis.stride;
    }

    /* Output positions from one row to the next. */
    IG_INLINE int spread(int i) const {
        return TRANSPOSED ? s.axis[i].stride : i == AXES - 1 ? PIXELS : 1;
    }

    IG_INLINE position row_position(int row) const {
        position at = {};
        uint32_t pitch = 1;
#pragma unroll
        for (int i = AXES - 1; i >= 0; i--) {
            int step = TRANSPOSED ? 1 : s.axis[i].stride * spread(i);
            at.along[i] = split_off(row, s.axis[i].positions) * step + origin[i];
            at.pixel += at.along[i] * pitch;
            pitch *= s.axis[i].input;
        }
        at.pixel += row * pitch + a_matrix * s.rows;
        return at;
    }

    IG_INLINE tap find_tap(int number) const {
        tap found = {{}, 0, true};
        uint32_t pitch = 1, kernel_pitch = 1;
#pragma unroll
        for (int i = AXES - 1; i >= 0; i--) {
            const ig_product_axis &axis = s.axis[i];
            int index = split_off(number, axis.taps);
            found.offset.along[i] = index * (axis.dilation / (TRANSPOSED ? -axis.common : 1));
            found.offset.pixel += found.offset.along[i] * pitch;
            if (TRANSPOSED) {
                index = first_tap[i] + index * (axis.stride / axis.common);
                found.exists &= index < axis.kernel;
            }
            found.index += index * kernel_pitch;
            pitch *= axis.input;
            kernel_pitch *= axis.kernel;
        }
        return found;
    }

    IG_INLINE bool is_inside(const position &row, const position &offset) const {
        bool inside = true;
#pragma unroll
        for (int i = 0; i < AXES; i++)
            inside &= uint32_t(row.along[i] + offset.along[i]) < uint32_t(s.axis[i].input);
        return inside;
    }

    /* The output's row for one of the PIXELS of a row, or -1 if that lies outside. */
    IG_INLINE int output_row(int row, int pixel = 0) const {
        bool inside = row < s.rows;
        if (!TRANSPOSED && PIXELS == 1) return inside ? matrix * s.rows + row : -1;
        uint32_t index = 0, pitch = 1;
#pragma unroll
        for (int i = AXES - 1; i >= 0; i--) {
            int along = split_off(row, s.axis[i].positions) * spread(i) + phase[i];
            if (i == AXES - 1) along += pixel;
            inside &= along < s.axis[i].output;
            index += along * pitch;
            pitch *= s.axis[i].output;
        }
        return inside ? int(index + row * pitch) : -1;
    }
};

/* A step along the depth. */
struct depth_index {
    tap at;
    int channel;
};

template <bool BY_TAPS, bool MAY_BE_PAST = true>
IG_INLINE depth_index find_depth(const product &p, int k) {
    depth_index found = {{{}, 0, true}, k};
    if (BY_TAPS) {
        int number = k;
        found.channel = split_off(number, p.s.channels);
        found.at = p.find_tap(number);
    }
    if (MAY_BE_PAST) found.at.exists &= k < p.s.depth;
    return found;
}

/* In C, a factor that a loop does not change is widened ahead of it, which triples the work. */
IG_INLINE int64_t wide_product(int a, int b) {
    int64_t product;
    asm("mul.wide.s32 %0, %1, %2;" : "=l"(product) : "r"(a), "r"(b));
    return product;
}

IG_INLINE const element *bytes_after(const element *data, int64_t bytes) {
    return (const element *)((const char *)data + bytes);
}

/* Both operands are seen as lines along the depth: the rows of A, and the columns of B. A line past
 * the last repeats the last, and an element that does not exist stands for zero. */

struct a_operand : padding {
    static constexpr int VECTORS = A_VECTORS;
    static constexpr bool BY_TAPS = AXES > 0, LINES_ADJOIN = false;
    typedef position line;
    const product &p;
    const element *data;
    int stride_bytes;
    bool aligned;

    IG_INLINE a_operand(const ig_product_arguments &a, const product &p)
        : padding(a), p(p), data((const element *)a.a.data + p.group * p.s.channels.value),
          stride_bytes(held<int>(a.a.stride * sizeof(element))),
          aligned(uses_vectors(VECTORS, a.a_aligned)) {
    }

    IG_INLINE line find_line(int row) const {
        line found = p.row_position(min(row, p.s.rows - 1));
#pragma unroll
        for (int i = 0; i < AXES; i++) found.along[i] = held(found.along[i]);
        found.pixel = held(found.pixel);
        return found;
    }
    IG_INLINE bool has(const line &row, const depth_index &k) const {
        return k.at.exists & p.is_inside(row, k.at.offset);
    }
    IG_INLINE const element *address(const line &row, const depth_index &k) const {
        return bytes_after(data + k.channel,
                           wide_product(row.pixel + k.at.offset.pixel, stride_bytes));
    }
};

struct b_operand : zero_padding {
    static constexpr int VECTORS = B_VECTORS;
    static constexpr bool BY_TAPS = B_BY_TAPS, LINES_ADJOIN = B_ROW_MAJOR;
    typedef int64_t line;
    const product &p;
    const element *data;
    ig_weight_steps steps;
    bool aligned;

    IG_INLINE b_operand(const ig_product_arguments &a, const product &p)
        : p(p), data((const element *)a.b + p.b_matrix * a.b_steps.matrix), steps(a.b_steps),
          aligned(uses_vectors(VECTORS, a.b_aligned)) {
        if (VECTORS != IG_VECTORS_NEVER) steps.channel = 1;
    }

    IG_INLINE line find_line(int column) const {
        return held<line>(min(column, p.s.columns - 1) * steps.column * sizeof(element));
    }
    IG_INLINE bool has(line, const depth_index &k) const {
        return k.at.exists;
    }
    IG_INLINE const element *address(line column, const depth_index &k) const {
        return bytes_after(data + (k.at.index * steps.tap + k.channel * steps.channel), column);
    }
};

template <int WIDTH, class Operand>
IG_INLINE pack<element, WIDTH>
read_operand(const Operand &operand, const typename Operand::line &line, const depth_index &k) {
    return operand.template load<WIDTH>(operand.address(line, k), operand.has(line, k));
}

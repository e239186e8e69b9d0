/* A product with few rows or few columns, straight from memory. A team of threads sums one column
 * for TEAM_ROWS rows, and reads along the depth.
 *
 * Needs: THREADS, TEAM (up to a warp, or the whole block), TEAM_ROWS and VECTOR. */

template <int WIDTH, int UNROLL>
IG_INLINE void add_products(const a_operand &a, const b_operand &b, int first_row, int column,
                            sum (&sums)[TEAM_ROWS][1]) {
    a_operand::line rows[TEAM_ROWS];
#pragma unroll
    for (int i = 0; i < TEAM_ROWS; i++) rows[i] = a.find_line(first_row + i);
    b_operand::line weights = b.find_line(column);
#pragma unroll 1
    for (int first = 0; first < a.p.s.depth; first += UNROLL * TEAM * WIDTH) {
        pack<element, WIDTH> x[UNROLL][TEAM_ROWS], w[UNROLL];
#pragma unroll
        for (int u = 0; u < UNROLL; u++) {
            int k = first + (u * TEAM + threadIdx.x % TEAM) * WIDTH;
            w[u] = read_operand<WIDTH>(b, weights, find_depth<b_operand::BY_TAPS>(b.p, k));
            depth_index at = find_depth<a_operand::BY_TAPS>(a.p, k);
#pragma unroll
            for (int i = 0; i < TEAM_ROWS; i++) x[u][i] = read_operand<WIDTH>(a, rows[i], at);
        }
#pragma unroll
        for (int u = 0; u < UNROLL; u++)
#pragma unroll
            for (int i = 0; i < TEAM_ROWS; i++) add_dot_product(sums[i][0], x[u][i], w[u]);
    }
}

IG_KERNEL(0, THREADS)(const ig_product_arguments a) {
    int place = blockIdx.x;
    int column = split_off(place, a.column_tiles) * (THREADS / TEAM) + threadIdx.x / TEAM;
    int first_row = split_off(place, a.row_tiles) * TEAM_ROWS;
    const product p(a, place);
    a_operand left(a, p);
    b_operand right(a, p);
    sum sums[TEAM_ROWS][1] = {};
    if (left.aligned && right.aligned)
        add_products<VECTOR, TEAM_ROWS == 1 ? 4 : 2>(left, right, first_row, column, sums);
    else
        add_products<1, A_VECTORS == IG_VECTORS_USUALLY ? 1 : 4>(left, right, first_row, column,
                                                                 sums);
    int rows[TEAM_ROWS];
#pragma unroll
    for (int i = 0; i < TEAM_ROWS; i++) {
        sums[i][0] = TEAM > WARP_SIZE ? block_sum(sums[i][0]) : warp_sum<TEAM>(sums[i][0]);
        rows[i] = p.output_row(first_row + i);
    }
    if (threadIdx.x % TEAM == 0 && column < p.s.columns)
        finish(a, rows, p.group * p.s.columns + column, sums);
}

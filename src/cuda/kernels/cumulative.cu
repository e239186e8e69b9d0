/* CumSum and CumProd. A team moves along its line with a short run for each member. */

IG_KERNEL(0, IG_MOST_TEAM_THREADS)(const ig_cumulative_arguments a) {
    enum { RUN = IG_CUMULATIVE_RUN };
    const amount identity = MULTIPLIES;
    auto combine = [](amount p, amount q) { return MULTIPLIES ? p * q : p + q; };
    int64_t line = line_of(a.team), end = line < a.lines.count ? a.length : 0;
    int64_t start = end ? offset_of(a.lines, line) + a.start : 0;
    const element *x = static_cast<const element *>(a.x) + start;
    element *y = static_cast<element *>(a.y) + start;
    amount carried = identity;
    for (int64_t first = 0; first < a.length; first += a.team.size * RUN) {
        int64_t at = first + member_of(a.team) * RUN;
        amount totals[RUN + 1] = {identity};
#pragma unroll
        for (int i = 0; i < RUN; i++)
            totals[i + 1] =
                combine(totals[i], at + i < end ? amount(x[(at + i) * a.step]) : identity);
        scanned<amount> members = team_scan(a.team, totals[RUN], identity, combine);
        amount before = combine(carried, members.before);
#pragma unroll
        for (int i = 0; i < RUN; i++) {
            amount own = a.is_exclusive ? totals[i] : totals[i + 1];
            if (at + i < end) y[(at + i) * a.step] = combine(before, own);
        }
        carried = combine(carried, members.total);
    }
}

/* Reduces lines with `reducer`: whole, or in parts that a second kernel merges. */

using state = reducer::state;
static_assert(sizeof(state) <= IG_REDUCER_STATE_BYTES, "the scratch memory holds states");

IG_INLINE state combine_team(ig_team team, state own) {
    return team_reduce(team, own, reducer::identity(),
                       [](state a, state b) { return reducer::combine(a, b); });
}

template <typename Offset>
IG_INLINE state fold(const element *line, int64_t at, int64_t end, int step, Offset offset) {
    enum { IN_FLIGHT = 4 };
    state own = reducer::identity();
#pragma unroll 1
    for (; at < end; at += IN_FLIGHT * step) {
        element loaded[IN_FLIGHT];
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++) loaded[i] = line[offset(min(at + i * step, end - 1))];
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++)
            if (at + i * step < end)
                own = reducer::combine(own, reducer::lift(loaded[i], at + i * step));
    }
    return own;
}

IG_KERNEL(0, IG_MOST_TEAM_THREADS)(const ig_reduce_arguments a) {
    int64_t line = line_of(a.team), first = blockIdx.y * a.part_length;
    int member = member_of(a.team);
    state own = reducer::identity();
    if (line < a.lines.count) {
        const element *x = static_cast<const element *>(a.x) + offset_of(a.lines, line);
        own = fold(x, first + member, min(first + a.part_length, a.along.count), a.team.size,
                   [&](int64_t at) {
                       return a.along.rank > 1 ? offset_of(a.along, at) : at * a.along.stride[0];
                   });
    }
    own = combine_team(a.team, own);
    if (member != 0 || line >= a.lines.count) return;
    if (a.parts) {
        static_cast<state *>(a.parts)[line * gridDim.y + blockIdx.y] = own;
    } else {
        static_cast<reducer::result *>(a.y)[line] = reducer::finish(own, a.along.count);
    }
}

IG_KERNEL(1, IG_MOST_TEAM_THREADS)(const ig_merge_arguments a) {
    int64_t line = line_of(a.team), count = line < a.results ? a.parts_per_result : 0;
    int member = member_of(a.team);
    const state *parts = static_cast<const state *>(a.parts) + line * count;
    state own = reducer::identity();
#pragma unroll 1
    for (int64_t at = member; at < count; at += a.team.size) own = reducer::combine(own, parts[at]);
    own = combine_team(a.team, own);
    if (member == 0 && line < a.results)
        static_cast<reducer::result *>(a.y)[line] = reducer::finish(own, a.length);
}

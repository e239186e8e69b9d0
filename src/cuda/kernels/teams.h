/* How kernels that work along lines of a tensor find them, and share them among threads. */
#ifndef IG_CUDA_KERNELS_TEAMS_H
#define IG_CUDA_KERNELS_TEAMS_H

enum { IG_WALK_AXES = 12, IG_MOST_TEAM_THREADS = 512 };

/* Some axes of a tensor, innermost first, whose positions are numbered from 0 to `count`. */
typedef struct ig_walk {
    int64_t count;
    int32_t rank;
    int64_t size[IG_WALK_AXES], stride[IG_WALK_AXES];
} ig_walk;

/* The `size` threads that share a line are `spacing` apart in their block; both are powers of two.
 * Neighbouring threads read neighbouring elements: those of one line if the spacing is 1, and else
 * those of neighbouring lines. */
typedef struct ig_team {
    int32_t size, spacing;
} ig_team;

#endif

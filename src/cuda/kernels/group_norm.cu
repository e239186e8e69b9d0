/* Normalizes channels-last images by the statistics that reduce.cu has found for their groups. */

template <int WIDTH> IG_INLINE void normalize(const ig_group_norm_arguments &a) {
    uint64_t item = global_thread(), per_row = a.channels / WIDTH, row = item / per_row;
    if (row >= a.rows) return;
    int64_t channel = (item - row * per_row) * WIDTH;
    const ig_group_statistics *groups = a.statistics + row / a.pixels * a.groups;
    float values[WIDTH], scales[WIDTH], biases[WIDTH];
    load_floats<WIDTH>(values, static_cast<const element *>(a.x) + row * a.x_stride + channel);
    load_floats<WIDTH>(scales, static_cast<const element *>(a.scale) + channel);
    load_floats<WIDTH>(biases, static_cast<const element *>(a.bias) + channel);
#pragma unroll
    for (int i = 0; i < WIDTH; i++) {
        ig_group_statistics group = groups[divide(channel + i, a.group_size)];
        float standard = (values[i] - group.mean) * rsqrtf(group.variance + a.epsilon);
        values[i] = standard * scales[i] + biases[i];
    }
    store_floats<WIDTH>(static_cast<element *>(a.y) + row * a.y_stride + channel, values);
}

IG_KERNEL(2, 256)(const ig_group_norm_arguments a) {
    normalize<IG_GROUP_NORM_WIDTH>(a);
}

IG_KERNEL(3, 256)(const ig_group_norm_arguments a) {
    normalize<1>(a);
}

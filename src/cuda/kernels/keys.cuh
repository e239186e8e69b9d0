/* Elements of every type are ranked through unsigned keys, of which the largest wins. */

template <int BYTES> struct key_for { using type = uint32_t; };
template <> struct key_for<8> { using type = uint64_t; };
using rank_key = key_for<sizeof(element)>::type;

constexpr int KEY_BITS = 8 * sizeof(rank_key);
constexpr rank_key SIGN_BIT = rank_key(1) << (KEY_BITS - 1), BEST_KEY = ~rank_key(0);

IG_INLINE rank_key key_of(element x, bool smallest_wins, bool nan_wins) {
#if IS_REAL
    number value = x;
    if (value != value) return nan_wins ? BEST_KEY : 0;
    rank_key key;
    memcpy(&key, &value, sizeof key);
    key = value < 0 ? ~key : key | SIGN_BIT; /* the two zeros tie */
#else
    rank_key key = element(-1) < element(1) ? rank_key(x) ^ SIGN_BIT : rank_key(x);
#endif
    return smallest_wins ? ~key : key;
}

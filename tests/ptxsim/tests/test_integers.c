// Integer, bit and predicate instructions against the host. These also run on a card.
#include "forms.h"

__extension__ typedef unsigned __int128 uint128;
__extension__ typedef __int128 int128;

static const edge_values edges = {
    {0,        1,          2,          3,          5,          7,      8,      15,
     16,       24,         31,         32,         33,         63,     64,     65,
     127,      128,        255,        256,        0x7fff,     0x8000, 0xffff, 0x10000,
     0x800000, 0x12345678, 0x7fffffff, 0x80000000, 0x80000001, -200u,  -2u,    -1u},
    {0,
     1,
     2,
     3,
     5,
     7,
     31,
     32,
     33,
     63,
     64,
     65,
     255,
     0x8000,
     0xffff,
     1000003,
     0x7fffffff,
     0x80000000,
     0xffffffff,
     0x100000000,
     0x100000001,
     0x20000000000001,
     0x123456789abcdef,
     INT64_MAX,
     1ull << 63,
     (1ull << 63) + 1,
     -0x100000000ull,
     -0x80000001ull,
     -0x80000000ull,
     -7ull,
     -2ull,
     -1ull},
};

static int64_t clamp(int64_t value, int64_t low, int64_t high) {
    return value < low ? low : value > high ? high : value;
}

static void narrow_arithmetic(uint32_t a, uint32_t b, uint32_t c) {
    int64_t x = (int32_t)a, y = (int32_t)b;
    form32("add.s32 d, a, b", a + b);
    form32("add.sat.s32 d, a, b", clamp(x + y, INT32_MIN, INT32_MAX));
    form32("sub.s32 d, a, b", a - b);
    form32("neg.s32 d, a", 0 - a);
    form32("abs.s32 d, a", x < 0 ? -x : x);
    form32("mul.lo.s32 d, a, b", a * b);
    form32("mul.hi.s32 d, a, b", x * y >> 32);
    form32("mul.hi.u32 d, a, b", (uint64_t)a * b >> 32);
    form32("mul24.lo.u32 d, a, b", (a & 0xffffff) * (b & 0xffffff));
    form32("mad.lo.s32 d, a, b, c", a * b + c);
    form32("mad.hi.u32 d, a, b, c", ((uint64_t)a * b >> 32) + c);
    form32("min.s32 d, a, b", x < y ? x : y);
    form32("max.s32 d, a, b", x > y ? x : y);
    form32("min.u32 d, a, b", a < b ? a : b);
    form32("max.u32 d, a, b", a > b ? a : b);
    form32("sad.u32 d, a, b, c", (a < b ? b - a : a - b) + c);
    provided(b);
    form32("div.u32 d, a, b", b ? a / b : 0);
    provided(b);
    form32("rem.u32 d, a, b", b ? a % b : 0);
    provided(b);
    form32("div.s32 d, a, b", b ? x / y : 0);
    provided(b);
    form32("rem.s32 d, a, b", b ? x % y : 0);
    uint32_t dot = c;
    for (int i = 0; i < 32; i += 8) dot += (int8_t)(a >> i) * (uint8_t)(b >> i);
    form32("dp4a.s32.u32 d, a, b, c", dot);
}

static void short_arithmetic(uint16_t a, uint16_t b) {
    int16_t x = (int16_t)a, y = (int16_t)b;
    form16("add.s16 hd, ha, hb", a + b);
    form16("mul.lo.s16 hd, ha, hb", x * y);
    form16("mul.hi.s16 hd, ha, hb", x * y >> 16);
    form16("max.s16 hd, ha, hb", x > y ? x : y);
    form16("add.s16 hd, ha, hb; shr.u16 hd, hd, 3", (uint16_t)(a + b) >> 3);
    form16("shr.s16 hd, ha, 3", x >> 3);
    form32("mul.wide.u16 d, ha, hb", (uint32_t)a * b);
    form32("mul.wide.s16 d, ha, hb", x * y);
    form_predicate("sub.s16 hd, ha, hb; setp.eq.s16 r, hd, -1", (uint16_t)(a - b) == 0xffff);
    form_predicate("setp.ne.s16 r, ha, hb", a != b);
    form_predicate("setp.lt.s16 r, ha, hb", x < y);
}

static void wide_arithmetic(operands in) {
    uint64_t a = in.A, b = in.B, c = in.C;
    int128 x = (int64_t)a, y = (int64_t)b;
    int64_t product = (int64_t)(int32_t)in.a * (int32_t)in.b;
    form64("add.s64 D, A, B", a + b);
    form64("sub.s64 D, A, B", a - b);
    form64("neg.s64 D, A", 0 - a);
    form64("abs.s64 D, A", x < 0 ? -x : x);
    form64("mul.lo.s64 D, A, B", a * b);
    form64("mul.hi.u64 D, A, B", (uint128)a * b >> 64);
    form64("mul.hi.s64 D, A, B", x * y >> 64);
    form64("mad.lo.s64 D, A, B, C", a * b + c);
    form64("mul.wide.s32 D, a, b", product);
    form64("mul.wide.u32 D, a, b", (uint64_t)in.a * in.b);
    form64("mad.wide.s32 D, a, b, C", product + c);
    form64("mad.wide.u32 D, a, b, C", (uint64_t)in.a * in.b + c);
    form64("min.s64 D, A, B", x < y ? x : y);
    form64("max.s64 D, A, B", x > y ? x : y);
    form64("max.u64 D, A, B", a > b ? a : b);
    provided(b);
    form64("div.u64 D, A, B", b ? a / b : 0);
    provided(b);
    form64("rem.u64 D, A, B", b ? a % b : 0);
    provided(b);
    form64("div.s64 D, A, B", b ? x / y : 0);
    provided(b);
    form64("rem.s64 D, A, B", b ? x % y : 0);
    form64("add.cc.u64 D, A, B; addc.u64 D, C, 0", c + (a + b < a));
    form64("sub.cc.u64 D, A, B; subc.u64 D, C, 0", c - (a < b));
    form64("mad.lo.cc.u32 d, a, b, c; madc.hi.u32 c, a, b, 0; mov.b64 D, {d, c}",
           (uint64_t)in.a * in.b + in.c);
}

static void arithmetic(operands in) {
    narrow_arithmetic(in.a, in.b, in.c);
    short_arithmetic(in.a, in.b);
    wide_arithmetic(in);
}

static uint32_t permuted(uint64_t bytes, uint32_t selectors) {
    uint32_t result = 0;
    for (int i = 3; i >= 0; i--) {
        int8_t byte = (int8_t)(bytes >> (selectors >> 4 * i & 7) * 8);
        result = result << 8 | (uint8_t)(selectors >> 4 * i & 8 ? byte >> 7 : byte);
    }
    return result;
}

static void narrow_bits(uint32_t a, uint32_t b, uint32_t c) {
    uint64_t both = (uint64_t)b << 32 | a;
    uint32_t reversed = 0;
    for (int i = 0; i < 32; i++) reversed |= (a >> i & 1) << (31 - i);
    form32("and.b32 d, a, b", a & b);
    form32("or.b32 d, a, b", a | b);
    form32("xor.b32 d, a, b", a ^ b);
    form32("not.b32 d, a", ~a);
    form32("shl.b32 d, a, b", b < 32 ? a << b : 0);
    form32("shr.u32 d, a, b", b < 32 ? a >> b : 0);
    form32("shr.s32 d, a, b", (int32_t)a >> (b < 32 ? b : 31));
    form32("shf.l.wrap.b32 d, a, b, c", both << c % 32 >> 32);
    form32("shf.r.clamp.b32 d, a, b, c", both >> (c < 32 ? c : 32));
    form32("popc.b32 d, a", __builtin_popcount(a));
    form32("clz.b32 d, a", a ? __builtin_clz(a) : 32);
    form32("bfind.u32 d, a", a ? 31 - __builtin_clz(a) : -1);
    form32("bfind.shiftamt.u32 d, a", a ? __builtin_clz(a) : -1);
    form32("fns.b32 d, a, 0, 2", a & (a - 1) ? __builtin_ctz(a & (a - 1)) : -1);
    form32("brev.b32 d, a", reversed);
    form32("bfe.u32 d, a, 5, 9", a >> 5 & 0x1ff);
    form32("bfe.s32 d, a, 8, 8", (int8_t)(a >> 8));
    form32("bfe.s32 d, a, 28, 8", (int32_t)a >> 28);
    form32("bfi.b32 d, a, b, 4, 12", (b & ~0xfff0u) | (a << 4 & 0xfff0));
    form32("prmt.b32 d, a, b, c", permuted(both, c));
    form32("lop3.b32 d, a, b, c, 0xca", (a & b) | (~a & c));
    form32("mov.b32 d, {ha, hb}", (a & 0xffff) | b << 16);
    form16("mov.b32 {_, hd}, a", a >> 16);
    form16("mov.b32 {hd, hc}, a", a);
    form64("mov.b64 D, {a, b}", both);
}

static void bits(operands in) {
    narrow_bits(in.a, in.b, in.c);
    form64("and.b64 D, A, B", in.A & in.B);
    form64("or.b64 D, A, B", in.A | in.B);
    form64("xor.b64 D, A, B", in.A ^ in.B);
    form64("not.b64 D, A", ~in.A);
    form64("shl.b64 D, A, 37", in.A << 37);
    form64("shr.u64 D, A, 37", in.A >> 37);
    form64("shr.s64 D, A, 37", (int64_t)in.A >> 37);
    form64("shl.b64 D, A, b", in.b < 64 ? in.A << in.b : 0);
    form64("shr.u64 D, A, b", in.b < 64 ? in.A >> in.b : 0);
    form64("shr.s64 D, A, b", (int64_t)in.A >> (in.b < 64 ? in.b : 63));
    form64("bfi.b64 D, A, B, 32, 32", in.A << 32 | (uint32_t)in.B);
    form32("clz.b64 d, A", in.A ? __builtin_clzll(in.A) : 64);
    form32("mov.b64 {c, d}, A", in.A >> 32);
    form32("cvt.u32.u64 d, A", in.A);
    form32("cvt.s32.s8 d, a", (int8_t)in.a);
    form32("cvt.s32.s16 d, ha", (int16_t)in.a);
    form32("cvt.u32.u16 d, ha", in.a & 0xffff);
    form32("cvt.sat.s8.s32 d, a", clamp((int32_t)in.a, INT8_MIN, INT8_MAX));
    form32("cvt.sat.u32.s64 d, A", clamp((int64_t)in.A, 0, UINT32_MAX));
    form64("cvt.s64.s32 D, a", (int32_t)in.a);
    form64("cvt.s64.s32 D, A", (int32_t)in.A);
    form64("cvt.u64.u32 D, a", in.a);
}

#define ORDERINGS(suffix, x, y)                                                                    \
    (form_predicate("setp.eq." suffix, (x) == (y)), form_predicate("setp.ne." suffix, (x) != (y)), \
     form_predicate("setp.lt." suffix, (x) < (y)), form_predicate("setp.le." suffix, (x) <= (y)),  \
     form_predicate("setp.gt." suffix, (x) > (y)), form_predicate("setp.ge." suffix, (x) >= (y)))

static void predicates(operands in) {
    bool p = in.c & 1, q = in.c & 2;
    ORDERINGS("s32 r, a, b", (int32_t)in.a, (int32_t)in.b);
    ORDERINGS("u32 r, a, b", in.a, in.b);
    ORDERINGS("s64 r, A, B", (int64_t)in.A, (int64_t)in.B);
    ORDERINGS("u64 r, A, B", in.A, in.B);
    form_predicate("setp.lo.and.u32 r, a, b, !p", in.a < in.b && !p);
    form_predicate("setp.hs.or.u32 q|r, a, b, p", in.a < in.b || p);
    form_predicate("and.pred r, p, q", p && q);
    form_predicate("or.pred r, p, q", p || q);
    form_predicate("xor.pred r, p, q", p != q);
    form_predicate("not.pred r, p", !p);
    form_predicate("mov.pred r, -1; @p mov.pred r, q", !p || q);
    form32("set.lt.u32.u32 d, a, b", in.a < in.b ? UINT32_MAX : 0);
    form32("selp.b32 d, a, b, p", p ? in.a : in.b);
    form64("selp.b64 D, A, B, p", p ? in.A : in.B);
    form32("slct.b32.s32 d, a, b, c", (int32_t)in.c >= 0 ? in.a : in.b);
    form32("mov.b32 d, a; @!p add.s32 d, d, b", p ? in.a : in.a + in.b);
    form64("mov.b64 D, A; @p add.s64 D, D, B", p ? in.A + in.B : in.A);
    form32("and.b32 c, c, 1; L: .branchtargets ZERO, ONE; brx.idx c, L;"
           " ZERO: mov.b32 d, a; bra DONE; ONE: mov.b32 d, b; DONE: mov.b32 d, d",
           p ? in.b : in.a);
}

static void test_arithmetic(void **state) {
    (void)state;
    check_family(arithmetic, &edges);
}

static void test_bits(void **state) {
    (void)state;
    check_family(bits, &edges);
}

static void test_predicates(void **state) {
    (void)state;
    check_family(predicates, &edges);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CONTEXT_TEST(test_arithmetic),
        CONTEXT_TEST(test_bits),
        CONTEXT_TEST(test_predicates),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Dot products of rows with columns. A panel of rows is widened once, and meets each column. */
#include "ops/nn/product.h"

enum { MOST_PANEL_ROWS = 64, MOST_PANEL_NUMBERS = 1 << 17 };

bool ig_take_rectangle(ig_span *range, int64_t rows, int64_t columns, ig_rectangle *next) {
    int64_t left = range->end - range->first;
    if (left <= 0) return false;
    int64_t row = range->first / columns % rows, column = range->first % columns;
    int64_t width = ig_min(left, columns - column);
    int64_t height = width < columns ? 1 : ig_min(left / columns, rows - row);
    *next = (ig_rectangle){.matrix = range->first / columns / rows,
                           .rows = {row, row + height},
                           .columns = {column, column + width}};
    range->first += height * width;
    return true;
}

void ig_reserve_contraction(ig_contraction *p, int64_t rows, ig_arena *scratch) {
    int64_t depth = p->segments * p->length;
    int64_t fitting = MOST_PANEL_NUMBERS / ig_max(depth, 1);
    p->panel_rows = ig_max(1, ig_min(ig_min(rows, fitting), MOST_PANEL_ROWS));
    p->panel = IG_NEW(scratch, ig_number, p->panel_rows * depth);
    p->column = IG_NEW(scratch, ig_number, depth);
    p->absent = IG_NEW(scratch, bool, p->segments * p->panel_rows);
}

static uint64_t dot_wholes(const ig_number *a, const ig_number *b, int64_t count) {
    uint64_t sum = 0;
    for (int64_t i = 0; i < count; i++) sum += a[i].whole * b[i].whole;
    return sum;
}

static ig_number dot_with_column(const ig_contraction *p, int64_t panel_row) {
    ig_number sum = {0};
    for (int64_t s = 0; s < p->segments; s++) {
        int64_t segment = panel_row * p->segments + s;
        if (p->absent[segment]) continue;
        const ig_number *a = p->panel + segment * p->length, *b = p->column + s * p->length;
        if (p->integer)
            sum.whole += dot_wholes(a, b, p->length);
        else
            sum.real += ig_dot(&a->real, &b->real, p->length);
    }
    return sum;
}

void ig_contract(const ig_contraction *p, ig_span rows, ig_span columns) {
    for (int64_t top = rows.first; top < rows.end; top += p->panel_rows) {
        int64_t height = ig_min(p->panel_rows, rows.end - top);
        for (int64_t i = 0; i < height; i++)
            p->read_row(p->self, top + i, p->panel + i * p->segments * p->length,
                        p->absent + i * p->segments);
        for (int64_t column = columns.first; column < columns.end; column++) {
            p->read_column(p->self, column, p->column);
            for (int64_t i = 0; i < height; i++)
                p->write(p->self, top + i, column, dot_with_column(p, i));
        }
    }
}

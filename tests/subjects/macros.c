// What a line reaches inside macros: members of unions, casts, indexes and clauses.
// has: cell->as.real=2.5
// has: cell->as.whole=-9
// count: 0 cell->as.real=NaN
// has: header->width=12
// has: grid[row][column]'=8
// has: table->cells[index].tag=WHOLE
// has: (index < 2)=true
// has: (index < limit)=false
// has: cell->tag=WHOLE ... (cell->tag == REAL)=false
// has: flags'=-4
struct cell {
    enum { WHOLE, REAL } tag;
    union { long whole; double real; } as;
};
struct table { int size; struct cell cells[2]; };
struct header { char kind; };
struct box { struct header header; long height, width; };

#define WHOLE_OF(it) ((it)->as.whole)
#define IS_POSITIVE_REAL(it) ((it)->tag == REAL && (it)->as.real > 0)
#define WIDTH(it) (((struct box *)(it))->width)

static int grid[3][5];

static long weigh(struct cell *cell) {
    if (IS_POSITIVE_REAL(cell))
        return 1;
    return WHOLE_OF(cell);
}

static long walk(struct table *table, int limit) {
    long total = 0;
    for (int index = 0; index < 2 || index < limit; index++)
        if (table->cells[index].tag <= REAL)
            total += weigh(&table->cells[index]);
    return total;
}

static void mark(struct header *header, int row, int column) {
    grid[row][column] = WIDTH(header) - 4;
}

int main(void) {
    static struct table table = {2, {{REAL, {.real = 2.5}}, {WHOLE, {.whole = -9}}}};
    static struct box box = {{'b'}, 11, 12};
    int flags = -16;
    flags >>= 2;
    mark(&box.header, 2, 3);
    return walk(&table, 0) != 2 * flags;
}

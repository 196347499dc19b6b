/* Built as C99, as C11 and as C++, with nothing included before the header. */
#include <ratemap.h>

int main(void)
{
    ratemap *map = ratemap_open_text("[policy p]\nlimit = 1/d", NULL);
    ratemap_decision decision;
    int first = ratemap_check(ratemap_find(map, "p"), "key", 3, 1, NULL);
    int second = ratemap_check(ratemap_find(map, "p"), "key", 3, 1, &decision);

    ratemap_close(map);
    return first == RATEMAP_OK && second == RATEMAP_DENIED && sizeof decision == 128 ? 0 : 1;
}

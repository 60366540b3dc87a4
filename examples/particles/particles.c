// A small n-body simulation, to try heatline on.
#include <math.h>
#include <stdio.h>

enum { COUNT = 1200, STEPS = 60 };

struct particle {
    double x, y;
    char name[48];
    double speed_x, speed_y;
    double mass;
};

static struct particle particles[COUNT];

static inline double distance(double dx, double dy) {
    return sqrt(dx * dx + dy * dy + 0.01);
}

__attribute__((noinline)) static void attract(struct particle *self) {
    for (const struct particle *other = particles; other < particles + COUNT; other++) {
        double dx = other->x - self->x, dy = other->y - self->y;
        double r = distance(dx, dy);
        double pull = other->mass / (r * r * r);
        self->speed_x += pull * dx;
        self->speed_y += pull * dy;
    }
}

static void advance(struct particle *self) {
    self->x += self->speed_x;
    self->y += self->speed_y;
}

int main(void) {
    for (int i = 0; i < COUNT; i++)
        particles[i] = (struct particle){.x = i % 40, .y = i / 40, .mass = 1e-3};
    for (int step = 0; step < STEPS; step++) {
        for (int i = 0; i < COUNT; i++)
            attract(&particles[i]);
        for (int i = 0; i < COUNT; i++)
            advance(&particles[i]);
    }
    printf("%g\n", particles[0].x);
}

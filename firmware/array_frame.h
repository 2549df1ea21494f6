/* Writes the magnetometer array's serial frame, which docs/devices.md defines. C99, with no heap and no library. */
#ifndef ARRAY_FRAME_H
#define ARRAY_FRAME_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define ARRAY_FRAME_VERSION 1u
#define ARRAY_FRAME_MAX_SENSORS 256u
#define ARRAY_FRAME_BYTES(sensors) (20u + 8u * (size_t)(sensors))

typedef struct {
    int16_t counts[3]; /* x, y and z as the sensor gives them; all zero if it does not answer */
    uint32_t age_us;   /* how long before the frame's time it took this sample */
} array_sample;

typedef struct {
    uint16_t sensors;
    uint16_t counts_per_gauss; /* 2281 for a LIS3MDL at 12 gauss */
    uint16_t counter;          /* one more with each frame, sent or not */
    uint32_t time_us;          /* from a free-running, crystal-driven timer */
} array_header;

/* Returns the number of bytes written, or 0 if they would not fit or the number of sensors is out of range. */
size_t array_frame_encode(uint8_t *out, size_t capacity, const array_header *header, const array_sample *samples);

#ifdef __cplusplus
}
#endif

#endif

#include "array_frame.h"

static uint8_t *put16(uint8_t *at, uint32_t value)
{
    at[0] = (uint8_t)(value & 0xFFu);
    at[1] = (uint8_t)((value >> 8) & 0xFFu);
    return at + 2;
}

static uint8_t *put32(uint8_t *at, uint32_t value)
{
    return put16(put16(at, value), value >> 16);
}

/* The CRC-32 of zlib. An STM32's CRC unit gives another one unless it is set to reflect and the result is inverted. */
static uint32_t crc32_of(const uint8_t *from, const uint8_t *to)
{
    uint32_t crc = 0xFFFFFFFFu;
    while (from < to) {
        crc ^= *from++;
        for (int bit = 0; bit < 8; bit++)
            crc = (crc >> 1) ^ ((crc & 1u) ? 0xEDB88320u : 0u);
    }
    return ~crc;
}

size_t array_frame_encode(uint8_t *out, size_t capacity, const array_header *header, const array_sample *samples)
{
    const uint16_t sensors = header->sensors;
    if (sensors == 0 || sensors > ARRAY_FRAME_MAX_SENSORS || capacity < ARRAY_FRAME_BYTES(sensors))
        return 0;
    uint8_t *at = put16(out, 0x5AA5u);
    at = put16(at, ARRAY_FRAME_VERSION);
    at = put16(at, sensors);
    at = put16(at, header->counts_per_gauss);
    at = put16(at, header->counter);
    at = put32(at, header->time_us);
    at = put16(at, crc32_of(out, at));
    for (const array_sample *sample = samples; sample < samples + sensors; sample++) {
        for (int axis = 0; axis < 3; axis++)
            at = put16(at, (uint16_t)sample->counts[axis]);
        at = put16(at, sample->age_us < 0xFFFFu ? sample->age_us : 0xFFFFu);
    }
    return (size_t)(put32(at, crc32_of(out, at)) - out);
}

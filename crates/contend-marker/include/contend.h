/* Markers for the Contend profiler, for C99 and C++11 or later, with GCC or Clang. MIT OR Apache-2.0.
 *
 * There is nothing to link. Outside `contend run` a marker is one test of a byte, and its arguments are not evaluated.
 * Define CONTEND_DISABLE to compile them away. Names are string literals. A marker's group is its name up to the first
 * dot. Every marker may be used in any thread, and in a signal handler.
 *
 *   CONTEND_SPAN("db.query");               until the end of the enclosing block
 *   CONTEND_SPAN_BEGIN("load");             until the end marker of the same name, in the same thread or task
 *   CONTEND_SPAN_END("load");
 *   CONTEND_EVENT("cache.miss", key, size); an instant, with up to four numbers, pointers or strings
 *   CONTEND_COUNTER("queue.depth", depth);
 *
 *   CONTEND_REQUEST_BEGIN("get", id);       a request arrives, and this thread works on it
 *   CONTEND_REQUEST_PAUSE("get", id);       this thread hands it on
 *   CONTEND_REQUEST_RESUME("get", id);      this thread, of any process, works on it
 *   CONTEND_REQUEST_END("get", id);
 *
 *   CONTEND_TASK_CREATE(id, name);          for a scheduler of your own; the name is any string
 *   CONTEND_TASK_WAKE(id);                  the task is ready to run
 *   CONTEND_TASK_SWITCH(id);                this thread runs it, instead of any other
 *   CONTEND_TASK_SUSPEND(id);               this thread no longer runs it
 *   CONTEND_TASK_END(id);
 *
 *   CONTEND_GROUP("db", 0);                 switches a group off or on, in all processes of the recording
 *   CONTEND_STOP();  CONTEND_START();       what lies between these does not count
 *   CONTEND_SNAPSHOT();                     saves the flight recorder's contents
 */

#ifndef CONTEND_H
#define CONTEND_H

#define CONTEND_SPAN_BEGIN(name) CONTEND_MARK_(2, "" name, 0, "", 0, 0, 0, 0, 0)
#define CONTEND_SPAN_END(name) CONTEND_MARK_(3, "" name, 0, "", 0, 0, 0, 0, 0)
#define CONTEND_EVENT(...) \
    CONTEND_PICK_(__VA_ARGS__, CONTEND_EVENT4_, CONTEND_EVENT3_, CONTEND_EVENT2_, CONTEND_EVENT1_, CONTEND_EVENT0_, 0)(__VA_ARGS__)
#define CONTEND_COUNTER(name, value) CONTEND_MARK_(5, "" name, 1, "value", CONTEND_TYPE_(value), CONTEND_BITS_(value), 0, 0, 0)

#define CONTEND_REQUEST_BEGIN(name, id) CONTEND_WITH_ID_(6, "" name, id, 0)
#define CONTEND_REQUEST_PAUSE(name, id) CONTEND_WITH_ID_(7, "" name, id, 0)
#define CONTEND_REQUEST_RESUME(name, id) CONTEND_WITH_ID_(8, "" name, id, 0)
#define CONTEND_REQUEST_END(name, id) CONTEND_WITH_ID_(9, "" name, id, 0)

#define CONTEND_TASK_CREATE(id, name) CONTEND_WITH_ID_(10, 0, id, contend_text_(name))
#define CONTEND_TASK_WAKE(id) CONTEND_WITH_ID_(11, 0, id, 0)
#define CONTEND_TASK_SWITCH(id) CONTEND_WITH_ID_(12, 0, id, 0)
#define CONTEND_TASK_SUSPEND(id) CONTEND_WITH_ID_(13, 0, id, 0)
#define CONTEND_TASK_END(id) CONTEND_WITH_ID_(14, 0, id, 0)

#define CONTEND_GROUP(group, on) CONTEND_MARK_(1, 0, 0, "", 0, (uintptr_t)(group), UINT64_MAX, (on) ? 1 : 0, 0)
#define CONTEND_START() CONTEND_MARK_(15, 0, 0, "", 0, 0, 0, 0, 0)
#define CONTEND_STOP() CONTEND_MARK_(16, 0, 0, "", 0, 0, 0, 0, 0)
#define CONTEND_SNAPSHOT() CONTEND_MARK_(17, 0, 0, "", 0, 0, 0, 0, 0)

/* The rest is private, and each release of Contend understands every earlier form of it. */

#define CONTEND_PICK_(name, a, b, c, d, chosen, ...) chosen
#define CONTEND_WITH_ID_(kind, name, id, more) CONTEND_MARK_(kind, name, 1, "", 0, (uint64_t)(id), more, 0, 0)
#define CONTEND_EVENT0_(name) CONTEND_MARK_(4, "" name, 0, "", 0, 0, 0, 0, 0)
#define CONTEND_EVENT1_(name, a) CONTEND_MARK_(4, "" name, 1, #a, CONTEND_TYPE_(a), CONTEND_BITS_(a), 0, 0, 0)
#define CONTEND_EVENT2_(name, a, b) \
    CONTEND_MARK_(4, "" name, 2, #a "\n" #b, CONTEND_TYPES_(a, b), CONTEND_BITS_(a), CONTEND_BITS_(b), 0, 0)
#define CONTEND_EVENT3_(name, a, b, c)                                                                                   \
    CONTEND_MARK_(4, "" name, 3, #a "\n" #b "\n" #c, CONTEND_TYPES_(a, b) | CONTEND_TYPE_(c) << 8, CONTEND_BITS_(a), \
                  CONTEND_BITS_(b), CONTEND_BITS_(c), 0)
#define CONTEND_EVENT4_(name, a, b, c, d)                                                                     \
    CONTEND_MARK_(4, "" name, 4, #a "\n" #b "\n" #c "\n" #d, CONTEND_TYPES_(a, b) | CONTEND_TYPES_(c, d) << 8, \
                  CONTEND_BITS_(a), CONTEND_BITS_(b), CONTEND_BITS_(c), CONTEND_BITS_(d))
#define CONTEND_TYPES_(a, b) (CONTEND_TYPE_(a) | CONTEND_TYPE_(b) << 4)

#include <stdint.h>

#if defined(CONTEND_DISABLE) || !defined(__linux__) || !defined(__GNUC__)

#define CONTEND_SPAN(name) (void)sizeof("" name)
#define CONTEND_MARK_(kind, name, count, names, types, a, b, c, d) ((void)(sizeof(a) + sizeof(b) + sizeof(c) + sizeof(d)))
#define CONTEND_BITS_(value) ((void)(value), 0)
#define contend_text_(text) ((void)(text), 0)

#else

#include <errno.h>
#include <sys/auxv.h>

#define CONTEND_INLINE_ static inline __attribute__((unused, no_instrument_function))

struct contend_site_ {
    /* 0 for off, 1 for on, and 2 before the first pass. */
    const unsigned char *gate;
    uint64_t (*emit)(struct contend_site_ *, uint32_t types, uint64_t, uint64_t, uint64_t, uint64_t);
    uint32_t word, line, kind, arguments;
    const char *name, *group, *argument_names, *file;
};

#define CONTEND_SITE_(site, kind, name, count, names) \
    static struct contend_site_ site = {(const unsigned char *)"\2", 0, 0, __LINE__, kind, count, name, 0, names, __FILE__}

/* Under Contend, getauxval answers this key with a function that binds a site. */
static __attribute__((unused, no_instrument_function, noinline, cold)) int contend_bind_(struct contend_site_ *site) {
    int error = errno;
    unsigned long bind = getauxval(0x436f6e01);
    errno = error;
    if (bind) ((void (*)(struct contend_site_ *))bind)(site);
    if (*__atomic_load_n(&site->gate, __ATOMIC_ACQUIRE) == 2)
        __atomic_store_n(&site->gate, (const unsigned char *)"", __ATOMIC_RELAXED);
    return __atomic_load_n(__atomic_load_n(&site->gate, __ATOMIC_ACQUIRE), __ATOMIC_RELAXED);
}

CONTEND_INLINE_ __attribute__((always_inline)) int contend_is_on_(struct contend_site_ *site) {
    unsigned char gate = __atomic_load_n(__atomic_load_n(&site->gate, __ATOMIC_ACQUIRE), __ATOMIC_RELAXED);
    return __builtin_expect(gate, 0) && (gate == 1 || contend_bind_(site));
}

#define CONTEND_EMIT_(site, types, a, b, c, d) __atomic_load_n(&site.emit, __ATOMIC_RELAXED)(&site, types, a, b, c, d)
#define CONTEND_MARK_(kind, name, count, names, types, a, b, c, d)                                  \
    do {                                                                                            \
        CONTEND_SITE_(contend_here_, kind, name, count, names);                                     \
        if (contend_is_on_(&contend_here_)) (void)CONTEND_EMIT_(contend_here_, types, a, b, c, d); \
    } while (0)

CONTEND_INLINE_ uint64_t contend_text_(const char *text) {
    CONTEND_SITE_(site, 0, 0, 0, "");
    return contend_is_on_(&site) ? CONTEND_EMIT_(site, 0, (uintptr_t)text, UINT64_MAX, 0, 0) : 0;
}

/* A span that was begun is ended, even if its group has been switched off since. */
CONTEND_INLINE_ void contend_end_(const uint64_t *begun) {
    if (__builtin_expect(*begun != 0, 0)) CONTEND_MARK_(3, 0, 0, "", 0, *begun, 0, 0, 0);
}

#define CONTEND_JOIN_(a, b) a##b
#define CONTEND_SPAN(name) CONTEND_NUMBERED_SPAN_("" name, __COUNTER__)
#define CONTEND_NUMBERED_SPAN_(name, number) \
    CONTEND_SPAN_(name, CONTEND_JOIN_(contend_span_, number), CONTEND_JOIN_(contend_begun_, number))
#define CONTEND_SPAN_(name, site, begun)                                   \
    CONTEND_SITE_(site, 2, name, 0, "");                                   \
    const uint64_t begun __attribute__((unused, cleanup(contend_end_))) = \
        contend_is_on_(&site) ? CONTEND_EMIT_(site, 0, 0, 0, 0, 0) : 0

CONTEND_INLINE_ uint64_t contend_float_(double value) {
    uint64_t bits;
    __builtin_memcpy(&bits, &value, sizeof bits);
    return bits;
}

CONTEND_INLINE_ uint64_t contend_integer_(uint64_t value) { return value; }
CONTEND_INLINE_ uint64_t contend_pointer_(const volatile void *value) { return (uintptr_t)value; }

/* The types are 1 unsigned, 2 signed, 3 floating point, 4 boolean, 5 pointer and 6 string. */
#ifdef __cplusplus

#include <type_traits>

template <class T, class D = typename std::decay<T>::type>
struct contend_type_
    : std::integral_constant<uint32_t, std::is_same<D, char *>::value || std::is_same<D, const char *>::value ? 6
                                       : std::is_pointer<D>::value                                            ? 5
                                       : std::is_same<D, bool>::value                                         ? 4
                                       : std::is_floating_point<D>::value                                     ? 3
                                       : std::is_unsigned<D>::value                                           ? 1
                                                                                                              : 2> {};

template <class T, uint32_t N>
CONTEND_INLINE_ uint64_t contend_bits_(T value, std::integral_constant<uint32_t, N>) { return static_cast<uint64_t>(value); }
template <class T>
CONTEND_INLINE_ uint64_t contend_bits_(T value, std::integral_constant<uint32_t, 3>) { return contend_float_(value); }
template <class T>
CONTEND_INLINE_ uint64_t contend_bits_(T value, std::integral_constant<uint32_t, 5>) { return reinterpret_cast<uintptr_t>(value); }
template <class T>
CONTEND_INLINE_ uint64_t contend_bits_(T value, std::integral_constant<uint32_t, 6>) { return contend_text_(value); }

#define CONTEND_TYPE_(x) contend_type_<decltype((x))>::value
#define CONTEND_BITS_(x) contend_bits_((x), typename contend_type_<decltype((x))>::type())

#else

/* The condition promotes bit fields and small integers. */
#define CONTEND_BY_TYPE_(x, natural, integer, real, pointer, text)                                                    \
    __extension__ _Generic(1 ? (x) : (x), unsigned: natural, unsigned long: natural, unsigned long long: natural, int: integer, \
                           long: integer, long long: integer, float: real, double: real, long double: real, char *: text, \
                           const char *: text, default: pointer)
#define CONTEND_TYPE_(x) (__extension__ _Generic((x), _Bool: 4u, default: CONTEND_BY_TYPE_(x, 1u, 2u, 3u, 5u, 6u)))
#define CONTEND_BITS_(x) \
    (CONTEND_BY_TYPE_(x, contend_integer_, contend_signed_, contend_float_, contend_pointer_, contend_text_)(x))

CONTEND_INLINE_ uint64_t contend_signed_(int64_t value) { return (uint64_t)value; }

#endif
#endif
#endif

// The program forbids itself memory that is, or was, both writable and executable, and then loads a plugin.
//
// needs: test "$(printf '6.3\n%s\n' "$(uname -r)" | sort -V | head -n 1)" = 6.3
// library: libplugin.so
// build: -Wl,-rpath,$ORIGIN
#include "announce.h"
#include "run_hot.h"
#include <dlfcn.h>
#include <sys/prctl.h>

#ifdef LIBRARY
void plugin_step(void) { spin_work(1, 1000); }
#else
enum { SET_MDWE = 65, REFUSE_EXEC_GAIN = 1 };

int main(void) {
    CHECK(prctl(SET_MDWE, REFUSE_EXEC_GAIN, 0, 0, 0) == 0);
    void *plugin = dlopen("libplugin.so", RTLD_NOW);
    CHECK(plugin);
    run_hot_pair(hot_leaf, dlsym(plugin, "plugin_step"));
    announce("the plugin ran");
}
#endif

// An object file with nothing to export and megabytes of debug information, which can be linked in again and again.
//
// build: -c -O0 -fno-eliminate-unused-debug-types
#include <map>
#include <regex>
#include <string>

[[gnu::used]] static bool ballast(const std::map<std::string, std::string> &patterns) {
    return std::regex_match(patterns.begin()->first, std::regex(patterns.begin()->second));
}

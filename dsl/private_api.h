#pragma once

/// Marks what `kiln`, the Python module or the tests take from libkiln, although no public header
/// has it. Those come from the same build as the library, so it may change in any release. The tag
/// shows that in the symbol's name.
#define KILN_PRIVATE_API [[gnu::visibility("default"), gnu::abi_tag("private")]]

#!/usr/bin/env node
// The command line, from its source. In the package, this file is the bundle.
import "./cli/src/main.ts";

// Which files an upload leaves out: .git, and what .gitignore and .edgepoolignore name, by git's rules.

import { existsSync, readFileSync, statSync } from "node:fs";
import { dirname, join, relative, sep } from "node:path";

import ignore, { type Ignore } from "ignore";

import { decodeText } from "../files.ts";

/** The second wins where they disagree. */
const IGNORE_FILES = [".gitignore", ".edgepoolignore"];

/** The rules of one file, and the path from its folder to the present one. */
interface Layer {
  rules: Ignore;
  prefix: string;
}

const rulesOf = (...patterns: (string | Ignore)[]) =>
  patterns.reduce<Ignore>((rules, more) => rules.add(more), ignore({ ignorecase: false, allowRelativePaths: true }));

/** The rules that apply in one folder. */
export class IgnoreRules {
  readonly #folder: string;
  /** The layer that wins comes first. */
  readonly #layers: Layer[];

  /** Inside a git repository, the ignore files of the folders above apply too. */
  static at(folder: string): IgnoreRules {
    const top = repositoryOf(folder) ?? folder;
    const layers = [...layersFrom(join(top, ".git/info/exclude")), { rules: rulesOf(".git"), prefix: "" }];
    const names = relative(top, folder).split(sep).filter(Boolean);
    return names.reduce((rules, name) => rules.inside(name), new IgnoreRules(top, layers));
  }

  private constructor(folder: string, outer: Layer[]) {
    this.#folder = folder;
    this.#layers = [...IGNORE_FILES.toReversed().flatMap((name) => layersFrom(join(folder, name))), ...outer];
  }

  ignores(name: string, isFolder: boolean): boolean {
    for (const { rules, prefix } of this.#layers) {
      const { ignored, unignored } = rules.test(prefix + name + (isFolder ? "/" : ""));
      if (ignored || unignored) return ignored;
    }
    return false;
  }

  inside(name: string): IgnoreRules {
    const layers = this.#layers.map(({ rules, prefix: outer }) => {
      const prefix = `${outer}${name}/`;
      // The folder is uploaded although this layer ignores it: the user named it, or another file re-included it.
      // So the layer must not ignore its contents.
      return {
        prefix,
        rules: rules.ignores(prefix) ? rulesOf(rules, `!/${prefix.replace(/[\\*?[]/g, "\\$&")}`) : rules,
      };
    });
    return new IgnoreRules(join(this.#folder, name), layers);
  }
}

function repositoryOf(folder: string): string | undefined {
  if (existsSync(join(folder, ".git"))) return folder;
  return dirname(folder) === folder ? undefined : repositoryOf(dirname(folder));
}

function layersFrom(file: string): Layer[] {
  if (!existsSync(file) || !statSync(file).isFile()) return [];
  return [{ rules: rulesOf(decodeText(readFileSync(file))), prefix: "" }];
}

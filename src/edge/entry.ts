// The Worker's main module, around the one that worker-build makes.

import Front from "worker-build-output";

export { Directory, Workspace } from "worker-build-output";

interface Env {
  WORKSPACES: { getByName(name: string): { fetch(request: Request): Promise<Response> } };
}

/** A route below a plainly spelt workspace id. It is a short cut: `api/front.rs` would send these the same way. */
const ORDINARY_ROUTE = /^https?:\/\/[^/]+\/workspaces\/([\w.-]{1,128})\/[^/?]/;

export default {
  async fetch(request: Request, env: Env, context: object): Promise<Response> {
    const workspace = request.method === "OPTIONS" ? undefined : ORDINARY_ROUTE.exec(request.url)?.[1];
    try {
      return await (workspace ? env.WORKSPACES.getByName(workspace) : new Front(context, env)).fetch(request);
    } catch (error) {
      return new Front(context, env).unavailable(request, env, error);
    }
  },
};

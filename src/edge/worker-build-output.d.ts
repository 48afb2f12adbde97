// What worker-build makes of the crate. scripts/build gives the name its meaning.
declare module "worker-build-output" {
  export const Directory: unknown;
  export const Workspace: unknown;
  /** Its methods are the functions that `front.rs` exports. Making one replaces a wasm instance that has trapped. */
  export default class Front {
    constructor(context: object, env: object);
    fetch(request: Request): Response | Promise<Response>;
    unavailable(request: Request, env: object, error: unknown): Response;
  }
}

import { EdgepoolError, UnexpectedAnswerError } from "../errors.ts";
import { endpoint, Exchange, parseObject, type Endpoint, type EndpointOptions, type Message } from "../exchange.ts";
import { currentToken, withToken } from "../token.ts";
import type { Body, Schemas } from "../types.ts";

/** An error response from the admission service. */
export class AdmissionError extends EdgepoolError {
  override name = "AdmissionError";
  readonly status: number;
  readonly code: string;

  constructor(status: number, code: string, message: string) {
    super(`${code}: ${message}`);
    this.status = status;
    this.code = code;
  }
}

export interface ProtocolOptions extends EndpointOptions {
  /** `https://HOST/workspaces/ID/admission` */
  baseUrl: string;
  executionId: string;
  /** For each HTTP call, body included. Default: 10 s. */
  timeoutMs?: number;
}

export type SlotRequest = Omit<Body<"requestSlot">, "protocolVersion" | "executionId">;
export type Admitted = Schemas["Admitted"];
export type SlotOutcome = Schemas["WorkOutcome"];

/** The admission protocol's HTTP calls. None is retried here, except with a new token. */
export class Protocol {
  readonly #endpoint: Endpoint;
  readonly #executionId: string;
  readonly #timeoutMs: number;

  constructor(options: ProtocolOptions) {
    this.#endpoint = endpoint(options.baseUrl, options);
    this.#executionId = options.executionId;
    this.#timeoutMs = options.timeoutMs ?? 10_000;
  }

  request(request: SlotRequest, signal?: AbortSignal): Promise<Schemas["Standing"]> {
    return this.#post("request", request, signal);
  }

  status(inferenceRequestId: string, signal?: AbortSignal): Promise<Schemas["Standing"]> {
    const query = { inferenceRequestId, executionId: this.#executionId };
    return this.#call("status", { method: "GET", query }, signal);
  }

  renew(admitted: Admitted, signal?: AbortSignal): Promise<Schemas["RenewOutcome"]> {
    return this.#post("renew", { admitted }, signal);
  }

  release(admitted: Admitted, outcome: SlotOutcome, signal?: AbortSignal): Promise<Schemas["ReleaseOutcome"]> {
    return this.#post("release", { admitted, outcome }, signal);
  }

  cancel(inferenceRequestId: string): Promise<Schemas["CancelOutcome"]> {
    return this.#post("cancel", { inferenceRequestId });
  }

  #post<T>(name: string, fields: object, signal?: AbortSignal): Promise<T> {
    const body = { ...fields, protocolVersion: 1, executionId: this.#executionId };
    return this.#call(name, { method: "POST", body }, signal);
  }

  #call<T>(name: string, message: Omit<Message, "path">, signal?: AbortSignal): Promise<T> {
    const getToken = () => currentToken(this.#endpoint.token, this.#timeoutMs, signal);
    return withToken(getToken, (token) => this.#send<T>(name, message, token, signal));
  }

  async #send<T>(name: string, message: Omit<Message, "path">, token: string, signal?: AbortSignal): Promise<T> {
    const exchange = new Exchange(this.#endpoint, this.#timeoutMs, signal);
    try {
      const response = await exchange.send({ ...message, path: `/v1/${name}` }, token);
      const answer = parseObject(await exchange.guard(response.text()));
      if (answer?.kind === "error") {
        throw new AdmissionError(response.status, String(answer.code), String(answer.message));
      }
      const result = answer?.[name === "status" ? "status" : "outcome"];
      if (response.ok && answer?.kind === `${name}_result` && typeof result === "object" && result) return result as T;
      throw new UnexpectedAnswerError(this.#endpoint.url, response.status);
    } finally {
      exchange.close();
    }
  }
}

/** Whether the token was rejected. Retrying will not help. */
export function isUnauthorized(error: unknown): boolean {
  return (
    (error instanceof AdmissionError || error instanceof UnexpectedAnswerError) && [401, 403].includes(error.status)
  );
}

/** Whether the call failed in the network or with a server error. */
export function isRetryable(error: unknown): boolean {
  return (
    error instanceof EdgepoolError && !isUnauthorized(error) && !(error instanceof AdmissionError && error.status < 500)
  );
}

import type { components, operations } from "./schema.ts";

/** Every schema of the OpenAPI document, by name. */
export type Schemas = components["schemas"];

type Json<Message> = Message extends { content: { "application/json": infer T } } ? T : undefined;
type Successes<Responses> = Responses[keyof Responses & (200 | 201 | 202 | 204)];

export type Body<Id extends keyof operations> = Json<operations[Id]["requestBody"]>;
export type Query<Id extends keyof operations> = NonNullable<operations[Id]["parameters"]["query"]>;
export type Answer<Id extends keyof operations> = Json<Successes<operations[Id]["responses"]>>;

export type Check = Schemas["Check"];
export type ConfigDocument = Schemas["ConfigDocument"];
export type Connection = Schemas["ConnectionView"];
export type CreatedToken = Schemas["CreatedToken"];
export type Drain = Schemas["Drain"];
export type ErrorBody = Schemas["ErrorBody"];
export type Failure = Schemas["Failure"];
export type FileEntry = Schemas["FileEntry"];
export type FormField = Schemas["FormField"];
export type Identity = Schemas["Identity"];
export type Issue = Schemas["Issue"];
export type Job = Schemas["Job"];
export type JobState = Schemas["JobState"];
export type KubeconfigImport = Schemas["Import"];
export type LocationHint = NonNullable<Query<"createWorkspace">["locationHint"]>;
export type NewJob = Schemas["NewJob"];
export type Notice = Schemas["JobNotice"];
export type Phase = Schemas["Phase"];
export type Pod = Schemas["Pod"];
export type Resource = Schemas["ResourceView"];
export type Run = Schemas["Run"];
export type Scope = Schemas["Scope"];
export type Stats = Schemas["Stats"];
export type TestResult = Schemas["TestResult"];
export type Token = Schemas["Token"];
export type Trust = Schemas["Trust"];
export type Waiting = Schemas["Waiting"];
export type Webhook = Schemas["Webhook"];
export type WorkspaceEvent = Schemas["Event"];
export type WorkspaceSummary = Schemas["WorkspaceSummary"];

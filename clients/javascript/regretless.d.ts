/** Requests and replies use the HTTP API's own field names. Replies may gain keys. */

export type Label = string | number | boolean;
export type Arm = string | number;
export type Numbers = ArrayLike<number>;
/** A list or typed array, named features, or the index of a point. */
export type X = Numbers | Record<string, number | boolean | string | null> | number;
export type Kind = "classifier" | "regressor" | "optimiser" | "bandit";

/** `bound` limits the key named by `bound_on`, and no other. */
export interface Counter {
  rounds: number;
  mistakes: number | null;
  model_errors: number | null;
  loss: number | null;
  reward: number | null;
  regret: number | null;
  regret_kind: "exact" | "upper_bound" | "estimate" | null;
  regret_against: "best_fixed" | "best_per_round" | null;
  regret_interval: [number, number] | null;
  bound: number | null;
  bound_on: "model_errors" | "regret" | null;
  bound_status: "proved" | "conditional" | "expected" | "violated" | null;
  delay_penalty: number | null;
  opened: number;
  pending: number;
  expired: number;
  cancelled: number;
}
export interface Counted {
  counter: Counter;
}

export interface SessionFields {
  algorithm: string;
  params?: Record<string, unknown>;
  labels?: Label[];
  arms?: Arm[] | number;
  features?: {
    dimension?: number | null;
    normalize?: "none" | "unit";
    intercept?: boolean;
    text?: string[];
  };
  feedback?: { wait_seconds?: number; default_reward?: number | null };
  seed?: number;
  history?: { max_mb?: number };
}
export interface SessionSummary extends Counted {
  name: string;
  algorithm: string;
  kind: Kind;
  created_at: string;
}
export interface SessionInfo
  extends SessionSummary, Required<Omit<SessionFields, "labels" | "arms">> {
  labels: Label[] | null;
  arms: Arm[] | null;
  retired_arms: Arm[] | null;
  guarantee: string;
}
export interface Algorithm {
  name: string;
  kind: Kind;
  params: Record<string, unknown>;
  guarantee: string;
}

export interface PredictFields {
  x?: X;
  id?: string;
}
export interface UpdateFields {
  x?: X;
  y?: Label;
  id?: string;
  gradient?: X;
  losses?: X;
}
export interface PullFields {
  id?: string;
  arms?: Arm[];
  x?: X;
}
export interface RewardFields {
  reward: number;
  id?: string;
  best_reward?: number;
  arm?: Arm;
  x?: X;
  probability?: number;
  time?: string | Date;
}
export interface ForkFields {
  name: string;
  from_round?: number;
  at_round?: number;
  drop?: number[];
  drop_ids?: string[];
  algorithm?: string;
  params?: Record<string, unknown>;
}
export interface EvaluateFields {
  policy: { type: "arm"; arm: Arm } | { type: "uniform" } | { type: "session"; name: string };
  from_round?: number;
  to_round?: number;
}

export interface Prediction {
  prediction: Label | number[] | null;
  id: string | null;
  score?: number;
  scores?: number[];
  probabilities?: number[];
}
export interface Update {
  prediction: Label | number[] | null;
  id: string | null;
  mistake?: boolean;
  loss?: number;
}
export interface Pull {
  id: string;
  arm: Arm;
  probability: number;
}
export interface Reward {
  id: string;
  arm: Arm;
  status: "learned" | "held";
  learn_at?: string;
}
export type Weights = number[] | Record<string, number>;
export interface Model extends Counted {
  labels?: Label[];
  weights?: Weights | Weights[];
  average_weights?: Weights;
  intercept?: number | number[];
  alive?: number;
  arms?: { arm: Arm; pulls: number; mean: number | null; retired: boolean }[];
}
export interface Round {
  round: number;
  id: string | null;
  opened_at: string;
  learned_at: string;
  [key: string]: unknown;
}
export interface Audit
  extends Counted, Pick<Counter, "model_errors" | "bound" | "bound_on" | "bound_status"> {
  from_round: number;
  to_round: number;
  measure: "loss" | "mistakes";
  loss: number;
  comparator: { loss: number; [key: string]: unknown };
  regret: number;
  regret_kind: "exact" | "lower_bound";
  gap: number;
  explanation: string;
}
export interface Estimate {
  value: number;
  interval: [number, number];
}
export interface Evaluation extends Counted {
  from_round: number;
  to_round: number;
  ips: Estimate;
  snips: Estimate;
  effective_samples: number;
  logged_value: number;
  warnings: string[];
}

/** A batch holds each field as a list. */
export type Columns<Row> = { [Key in keyof Row]: ArrayLike<Exclude<Row[Key], undefined>> };
export type Batch<Row> = Counted & { count: number } & {
  [Key in keyof Row]: Exclude<Row[Key], undefined>[];
};

export interface ClientOptions {
  /** By default `REGRETLESS_URL`, or else http://127.0.0.1:8000. */
  url?: string | URL;
  /** By default `REGRETLESS_API_KEY`. */
  apiKey?: string;
  /** How long an attempt may take. By default a minute. */
  timeoutMs?: number;
  /** How long a failing call is retried. By default 30 s, but 3 s until the server first answers. */
  retryForMs?: number;
  fetch?: typeof fetch;
}
export interface CallOptions {
  signal?: AbortSignal;
  idempotencyKey?: string;
}

export class Client {
  constructor(options?: ClientOptions);
  readonly url: string;
  apiKey: string | undefined;
  algorithms(options?: CallOptions): Promise<Algorithm[]>;
  /** Every session with its counter, fetched a page at a time. */
  sessions(options?: CallOptions): AsyncGenerator<SessionSummary>;
  /** Gets the session, creating it from `fields` if it is not there. With none, only gets. */
  session(name: string, fields?: SessionFields, options?: CallOptions): Promise<Session>;
  createSession(fields: SessionFields & { name?: string }, options?: CallOptions): Promise<Session>;
  importSession(exported: Blob | string, name?: string, options?: CallOptions): Promise<Session>;
}

export interface Session {
  readonly name: string;
  /** The session as it was when it was opened, or at the latest `refresh` or change. */
  info: SessionInfo;
  predict(
    fields?: PredictFields,
    options?: CallOptions,
  ): Promise<Prediction & Counted & { labels?: Label[] }>;
  update(fields: UpdateFields, options?: CallOptions): Promise<Update & Counted>;
  pull(fields?: PullFields, options?: CallOptions): Promise<Pull & Counted>;
  reward(fields: RewardFields, options?: CallOptions): Promise<Reward & Counted>;
  predictBatch(
    fields: Columns<PredictFields>,
    options?: CallOptions,
  ): Promise<Batch<Prediction> & { labels?: Label[] }>;
  updateBatch(fields: Columns<UpdateFields>, options?: CallOptions): Promise<Batch<Update>>;
  pullBatch(
    fields: Columns<PullFields> & { count?: number },
    options?: CallOptions,
  ): Promise<Batch<Pull>>;
  rewardBatch(fields: Columns<RewardFields>, options?: CallOptions): Promise<Batch<Reward>>;
  cancel(id: string, options?: CallOptions): Promise<Counted>;
  refresh(options?: CallOptions): Promise<SessionInfo>;
  configure(
    fields: Pick<SessionFields, "feedback" | "history">,
    options?: CallOptions,
  ): Promise<SessionInfo>;
  changeArms(fields: { add?: Arm[]; retire?: Arm[] }, options?: CallOptions): Promise<SessionInfo>;
  delete(options?: CallOptions): Promise<void>;
  model(options?: CallOptions): Promise<Model>;
  curve(options?: CallOptions): Promise<Counted & { points: (Counter & { time: string })[] }>;
  /** The kept history in learning order, fetched a page at a time. */
  rounds(options?: CallOptions & { after?: number }): AsyncGenerator<Round>;
  export(options?: CallOptions): Promise<Blob>;
  fork(fields: ForkFields, options?: CallOptions): Promise<Session>;
  audit(options?: CallOptions): Promise<Audit>;
  evaluate(fields: EvaluateFields, options?: CallOptions): Promise<Evaluation>;
}

export interface Problem {
  code?: string;
  detail: string;
  row?: number;
  line?: number;
  limit?: string;
}

export class RegretlessError extends Error {
  /** The key that the call carried. Pass it again to repeat the call without counting twice. */
  idempotencyKey: string | undefined;
}
/** The server refused the call. With a 4xx `status`, nothing was changed. */
export class ApiError extends RegretlessError {
  constructor(status: number, problem: Problem);
  readonly status: number;
  readonly code: string | undefined;
  readonly problem: Problem;
}
/** No reply came, even after retrying. The call may have been applied. */
export class ConnectionError extends RegretlessError {}

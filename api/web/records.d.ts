// The parts of the records, and of the daemon's answers, that the page reads.

type Surface = "terminal" | "browser" | "computer" | "android" | "ios";
type Phase = "provisioning" | "ready" | "parked" | "hibernated" | "closing" | "closed" | "failed";
type Condition = { type: string; status: string; reason?: string; message?: string };
type Pair = [number, number];

interface Stored<Spec = object, Status = object> {
  apiVersion: string;
  kind: string;
  metadata: {
    name: string;
    namespace: string;
    uid: string;
    resourceVersion: string;
    creationTimestamp: string;
    labels?: Record<string, string>;
    annotations?: Record<string, string>;
    ownerReferences?: { uid: string }[];
  };
  spec: Spec;
  status?: Partial<Status> & { conditions?: Condition[] };
}

type Refused = { host: string; port: number; count: number; reason?: string };
type Rule = { host?: string; cidr?: string; preset?: string; ports?: number[]; private?: boolean };

type Rig = Stored<
  {
    surface: Surface;
    engine?: string;
    image?: string;
    conversation?: string;
    state?: string;
    display?: { width: number; height: number };
  },
  {
    phase: Phase;
    message: string;
    progress: number | null;
    closeReason: string | null;
    id: string;
    host: string;
    hostUid: string;
    emulated: boolean;
    expiresAt: string | null;
    controlledBy: string | null;
    residentBytes: number | null;
    unforwardedPorts: number[] | null;
    egress: { rules?: { allow: string; source: string }[]; refused?: Refused[] } | null;
  }
>;

interface Kinds {
  rigs: Rig;
  namespaces: Stored;
  rigpolicies: Stored;
  rigsnapshots: Stored;
  egressallowlists: Stored<{ rig?: string; allow: Rule[] }>;
  portforwards: Stored<{ rig: string; port: number; share?: string }, { hostPort: number; lanPort: number }>;
  devdomains: Stored<{ rig: string; port: number; domain: string }, { httpUrl: string; httpsUrl: string }>;
  rigimages: Stored<{ from: string }, { sizeBytes: number; progress: number }>;
  rigapprovals: Stored<{ agent: string; rig?: string; request: string; expiresAt: string; answer?: string }>;
  righosts: Stored<
    { memoryBudget?: string; allowEmulation?: boolean },
    { backend: string; emulated: boolean; confinement: string; surfaces: Surface[] }
  >;
}

/** The daemon's owner has no workspace. */
type Person = { name: string; role: string; workspace: string | null };

type Gesture = {
  action: string;
  at?: Pair;
  by?: Pair;
  text?: string;
  button?: string;
  count?: number;
  modifiers?: string[];
};

/** What is around a browser's page. */
type Chrome = {
  url?: string;
  title?: string;
  tabs: number[];
  tab: number | null;
  isLoading: boolean;
  dialog: { kind: string; message: string } | null;
};

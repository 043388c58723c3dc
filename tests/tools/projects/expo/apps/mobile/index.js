import { registerRootComponent } from "expo";
import { Greeting } from "ui";

registerRootComponent(Greeting);

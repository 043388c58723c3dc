import { Text } from "react-native";

export const Greeting = () => <Text>hello from a workspace</Text>;

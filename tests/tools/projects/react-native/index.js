import { AppRegistry, Text } from "react-native";

AppRegistry.registerComponent("bare", () => () => <Text>hello from metro</Text>);

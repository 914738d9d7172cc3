// For Sequelize 6.  Run ../schemas.sql first.
import { DataTypes, literal, Sequelize } from "sequelize";

export const db = new Sequelize(process.env.DATABASE_URL, { logging: false, define: { timestamps: false } });

// Without defaultValue, Sequelize sends null for the key.
const id = () => ({ type: DataTypes.BIGINT, primaryKey: true, defaultValue: literal("idgen.idgen_next()") });

export const Order = db.define("order", { id: id(), customer: DataTypes.TEXT });
export const Line = db.define("line", { id: id(), item: DataTypes.TEXT });
Line.belongsTo(Order, { foreignKey: "order_id" });
